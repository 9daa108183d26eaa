use std::process::Command;
use std::{fs, path::Path};

use smartgrid_formats::agreement_as_xml;
use smartgrid_proto::message::{Agreement, AgreementId, QueueId};
use smartgrid_proto::{Action, JobId, Keypair, Needs, SiteId, Size, Span, Stamp};

use crate::{accepted, action, command};

fn document(needs: &Needs, task: Option<&Action>) -> String {
    let [site, home] = [1, 2].map(|seed| SiteId(Keypair::from_seed([seed; 32]).public()));
    let agreement = Agreement {
        id: AgreementId(Stamp { boot: 3, sequence: 4 }),
        site,
        home,
        queue: QueueId(Stamp::default()),
        needs: needs.clone(),
        start_by: Span::from_millis(1500),
        wall_time: needs.time,
        retention: Span::from_secs(86_400),
    };
    let job = JobId { home: home.tag(), number: 7 };
    agreement_as_xml(job, &agreement, &"lab".parse().unwrap(), &"desk".parse().unwrap(), task)
}

/// The JSDL in a document, which stands on its own.
fn job_definition(document: &str) -> &str {
    let parsed = roxmltree::Document::parse(document).unwrap();
    &document[parsed.descendants().find(|it| it.has_tag_name("JobDefinition")).unwrap().range()]
}

fn task(arguments: &[&str]) -> Action {
    let arguments = arguments.iter().map(|&it| it.into()).collect();
    Action { executable: "/bin/echo".into(), arguments, ..Action::default() }
}

const AWKWARD: [&str; 5] = ["", " a\tb\r\n", "<&>\"']]>", "é\u{85}\u{202e}", "\u{1f980}"];

fn any_needs(random: &mut fastrand::Rng) -> Needs {
    let processes = random.choice([None, Some(1), Some(6)]).unwrap();
    let mut some =
        |words: &[&str]| random.choice(words).filter(|_| random.bool()).map(|&it| it.to_owned());
    let pair = |key: &str, value: Option<String>| value.map(|value| (key.to_owned(), value));
    let labels = [
        pair("os", some(&["linux", "macos", "freebsd", "solaris", "LINUX", "plan9"])),
        pair("arch", some(&["x86_64", "x86", "aarch64"])),
        pair("a\"<b", some(&AWKWARD)),
    ];
    Needs {
        require: labels.into_iter().flatten().collect(),
        sites: some(&["lab", "annex"]).into_iter().chain(some(&["k3f9x2ab"])).collect(),
        features: some(&["python"])
            .map(|it| ("runtime".into(), [it, "r".into()].into()))
            .into_iter()
            .collect(),
        behaviour: pair("io", some(&["heavy"])).into_iter().collect(),
        image: some(&["debian:12"]).filter(|_| processes.is_none()).map(|it| it.parse().unwrap()),
        app: some(&["blast", "Blast/2.1", "http://host.invalid/paint", "a/"]),
        requirements: some(&["other.GlueCEInfoTotalCPUs < 4 && true"])
            .map(|it| it.parse().unwrap()),
        rank: some(&["-other.GlueCEStateWaitingJobs"]).map(|it| it.parse().unwrap()),
        cores: processes.unwrap_or(1) * random.u32(1..4),
        memory: Size(random.u64(..3) << 33),
        disk: Size(random.u64(..3) * 1001),
        gpus: random.u32(..3),
        time: random.choice([None, Some(1100), Some(90_000)]).unwrap().map(Span::from_millis),
        network: random.bool(),
        machines: processes.and_then(|all| random.choice([None, Some(1), Some(all)]).unwrap()),
        processes,
        ..Needs::default()
    }
}

#[test]
fn a_document_has_its_parties_and_three_limits() {
    let needs = Needs { time: Some(Span::from_secs(60)), ..Needs::default() };
    let text = document(&needs, None);
    let parsed = roxmltree::Document::parse(&text).unwrap();
    let words = |name: &str| {
        let found = parsed.descendants().filter(|it| it.has_tag_name(name));
        let texts = found.flat_map(|it| it.descendants()).filter(|it| it.is_text());
        Vec::from_iter(texts.flat_map(|it| it.text().unwrap().split_whitespace())).join(" ")
    };
    assert_eq!([words("AgreementInitiator"), words("AgreementResponder")], ["desk", "lab"]);
    assert_eq!(words("GuaranteeTerm"), "StartBy PT1.5S WallTime PT60S Retention PT86400S");
    assert!(!text.contains("Executable"));
    assert!(document(&Needs::default(), None).contains("<sg:Unlimited/>"));
}

#[test]
fn its_jsdl_reads_back_to_the_same_needs_and_command() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let needs = any_needs(&mut random);
        let text = document(&needs, Some(&task(&AWKWARD)));
        let draft = accepted(job_definition(&text));
        assert_eq!(action(&draft).needs, needs, "{text}");
        assert_eq!(command(&draft)[1..], AWKWARD);
        assert_eq!((draft.warnings.len(), draft.unsupported), (needs.app.iter().len(), vec![]));
    }
}

#[test]
fn what_xml_cannot_hold_is_spelled_out_and_the_environment_is_left_out() {
    let task = Action {
        env: [("KEY".into(), "secret".into())].into(),
        ..task(&["\x1b[2J\0\u{ffff}\u{9b}"])
    };
    let text = document(&Needs::default(), Some(&task));
    assert!(!text.contains(|c: char| c.is_control() && c != '\n') && !text.contains("secret"));
    assert_eq!(command(&accepted(job_definition(&text)))[1], "\\u{1b}[2J\\u{0}\\u{ffff}\u{9b}");
}

#[test]
#[ignore = "needs xmllint, and the schemas in ../shared/samples"]
fn its_jsdl_is_valid() {
    let schemas = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/samples/jsdl-schema");
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("agreements");
    fs::create_dir_all(&folder).unwrap();
    let save = |name: &str, text: &str| {
        fs::write(folder.join(name), text).unwrap();
        folder.join(name)
    };
    // An application is checked only if its schema is loaded beside the core's.
    let import = |(namespace, file): (&str, &str)| {
        let path = schemas.join(file).canonicalize().unwrap();
        format!(
            "<import namespace='http://schemas.{namespace}' schemaLocation='{}'/>",
            path.display()
        )
    };
    let imports = [
        ("ggf.org/jsdl/2005/11/jsdl", "jsdl.xsd"),
        ("ggf.org/jsdl/2005/11/jsdl-posix", "jsdl-posix.xsd"),
        ("ogf.org/jsdl/2007/02/jsdl-spmd", "jsdl-spmd.xsd"),
    ];
    let all = format!(
        "<schema xmlns='http://www.w3.org/2001/XMLSchema'>{}</schema>",
        imports.map(import).concat()
    );
    let schema = save("all.xsd", &all);
    let validate = |files: &[_]| {
        let mut xmllint = Command::new("xmllint");
        xmllint.args(["--noout", "--nonet", "--schema"]).arg(&schema).args(files).output().unwrap()
    };

    let (mut random, task) = (fastrand::Rng::with_seed(1), task(&AWKWARD));
    let file = |number| {
        let text = document(&any_needs(&mut random), random.bool().then_some(&task));
        save(&format!("{number}.jsdl"), job_definition(&text))
    };
    let output = validate(&Vec::from_iter((0..100).map(file)));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = document(&Needs::default(), Some(&task)).replace("posix:Executable", "posix:Error");
    assert!(!validate(&[save("invalid.jsdl", job_definition(&text))]).status.success());
}
