//! What is said about a source before any tool runs.

use smartgrid_software::{Source, check};

use crate::user::{User, conda, pip};

fn complaint(user: &mut User, source: &Source) -> String {
    user.set("PATH", "/nonexistent");
    let error = check(source, &user.submitter).unwrap_err();
    format!("{error} / {}", error.hint().unwrap_or_default())
}

#[test]
fn a_sound_source_needs_only_its_tool() {
    let mut user = User::new();
    user.write("requirements.txt", "\u{feff}-r requirements.txt # itself\r\nsix\r\n");
    let text =
        "\u{feff}# ours\r\ndependencies:\r\n- python=3.10\r\n- sel(linux): gcc\r\n- pip:\r\n";
    user.write("env.yml", text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>());
    let said = complaint(&mut user, &pip("requirements.txt"));
    assert!(said.starts_with("uv is needed") && said.contains("install it: curl"), "{said}");
    assert!(complaint(&mut user, &conda("env.yml")).starts_with("micromamba is needed"));
}

#[test]
fn a_faulty_source_is_refused_with_the_cause() {
    let both = Source { pip: Some("v".into()), ..conda("ok.yml") };
    let cases = [
        (pip("none.txt"), "ok.yml", "", "none.txt: No such file"),
        (pip("r.txt"), "r.txt", "-r base.txt", "base.txt: No such file"),
        (pip("r.txt"), "r.txt", "s\0i\0x\0", "save it as UTF-8"),
        (pip("."), "pyproject.toml", "[tool.ruff]", "has no Python project"),
        (pip("."), "pyproject.toml", "[project", "line 1"),
        (pip("e.yml"), "e.yml", "", "use --conda"),
        (pip("poetry.lock"), "poetry.lock", "", "give the project's venv"),
        (pip("v"), "v/pyvenv.cfg", "include-system-site-packages = true", "system's packages"),
        (both, "v/pyvenv.cfg", "", "cannot both be given"),
        (conda("v"), "v/pyvenv.cfg", "", "give it to --pip"),
        (conda("e.yml"), "e.yml", "name: a", "missing field `dependencies`"),
        (conda("e.yml"), "e.yml", "dependencies:\n\t- a", "line 2 has a tab"),
        (conda("e.yml"), "e.yml", "dependencies:\u{a0}[a]", "no-break space"),
        (conda("e.yml"), "e.yml", "dependencies:\n- python: 3.12", "is not a package"),
        (conda("r.txt"), "r.txt", "six\nidna", "requirements go to --pip"),
        (conda("l.txt"), "l.txt", "@EXPLICIT\nsix", "line 2 is not the URL"),
        (conda("l.txt"), "l.txt", "@EXPLICIT\nhttps://a/osx-64/b-1-0.conda", "is for osx-64"),
        (conda("."), "pixi.toml", "", "run `pixi lock`"),
    ];
    for (source, file, content, expected) in cases {
        let mut user = User::new();
        user.write("ok.yml", "dependencies: [python]");
        user.write(file, content);
        let said = complaint(&mut user, &source);
        assert!(said.contains(expected), "{said}");
    }
}
