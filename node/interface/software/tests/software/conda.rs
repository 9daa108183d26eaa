//! `--conda`, with the real tools.

use smartgrid_software::{Glibc, Source};

use crate::index::{Index, PASSWORD, assert_no_password};
use crate::site::Site;
use crate::user::{User, conda};

#[test]
#[ignore = "needs root, uv and micromamba"]
fn an_environment_file_brings_its_pip_section_and_more() {
    let user = User::new();
    user.package("envs/lib", "mine", &["six"]);
    user.write("envs/more.txt", "iniconfig\n");
    user.write("extra.txt", "idna\n");
    let file = "name: a\nchannels: [conda-forge]\nvariables:\n  THREADS: 1\n  NOTE: it's $5\n\
                dependencies:\n- python=3.12\n- six\n- pip:\n  - -e ./lib\n  - -r more.txt\n";
    user.write("envs/environment.yml", file);
    let bundle = user.prepare(&Source { pip: Some("extra.txt".into()), ..conda("envs") });
    assert!(bundle.summary.contains(" 3 pip packages"), "{}", bundle.summary);
    let script = "python -c 'import idna, iniconfig, six'; mine-tool; echo $THREADS $NOTE";
    assert_eq!(Site::install(&bundle).run(script), "1\n1 it's $5");
}

#[test]
#[ignore = "needs root and micromamba"]
fn a_private_channels_password_stays_here() {
    for form in ["environment.yml", "explicit.txt", "../env"] {
        let user = User::new();
        let url = Index::start(&user).url;
        let file = format!("channels: ['{url}', nodefaults]\ndependencies: [private]\n");
        user.write("environment.yml", &file);
        user.write("explicit.txt", format!("@EXPLICIT\r\n{url}/noarch/private-1.0-0.tar.bz2\r\n"));
        user.shell("micromamba create -qy -r \"$PWD/../root\" -p ../env -f environment.yml");

        let bundle = user.prepare(&conda(form));
        assert_no_password(&bundle);
        assert_eq!(bundle.platform.glibc, Glibc(2, 28));
        assert_eq!(user.cached(&conda(form)).directory, bundle.directory);
        let script = r#"private; echo "${PRIVATE_HOME#"$CONDA_PREFIX"}"; echo $PATH | tr -cd :"#;
        assert_eq!(Site::install(&bundle).run(script), "private\n/two\nlines\n:");

        user.write("environment.yml", file.replace("[private]", "[private=3]"));
        let error = user.try_prepare(&conda("environment.yml")).unwrap_err().to_string();
        assert!(error.contains("private =3") && !error.contains(PASSWORD), "{error}");
    }
}

#[test]
#[ignore = "needs root and micromamba"]
fn r_runs() {
    let user = User::new();
    user.write("environment.yml", "channels: [conda-forge]\ndependencies: [r-base, r-jsonlite]\n");
    let site = Site::install(&user.prepare(&conda("environment.yml")));
    assert_eq!(site.run("Rscript -e 'cat(jsonlite::toJSON(det(diag(2, 2))))'"), "[4]");
}

#[test]
#[ignore = "needs root, uv, micromamba and pixi"]
fn a_pixi_workspace_travels_by_its_lock_or_as_installed() {
    let mut user = User::new();
    user.set("PIXI_CACHE_DIR", user.root.path().join("pixi"));
    user.package("lib", "mine", &["six"]);
    user.write("names.json", "{}");
    let manifest = "[workspace]\nchannels = ['conda-forge']\nplatforms = ['linux-64']\n\
                    conda-pypi-map.conda-forge = 'names.json'\n[dependencies]\npython = '3.12.*'\n\
                    [pypi-dependencies]\nmine = { path = 'lib', editable = true }\n\
                    [activation.env]\nMODELS = '$CONDA_PREFIX/models'\n";
    user.write("pixi.toml", manifest);
    user.shell("pixi install");
    let script = "python -c 'import six'; mine-tool; echo ${MODELS#$CONDA_PREFIX}";
    assert_eq!(Site::install(&user.prepare(&conda("pixi.lock"))).run(script), "1\n/models");

    user.edit("lib", "mine", 2);
    assert_eq!(Site::install(&user.prepare(&conda(".pixi/envs/default"))).run(script), "2");

    user.write("pixi.toml", manifest.replace("3.12", "3.11"));
    let error = user.try_prepare(&conda("pixi.toml")).unwrap_err();
    assert!(error.hint().unwrap().contains("pixi lock"), "{error}");
}
