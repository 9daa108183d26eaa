//! The direction of imports between the MaGate's folders, as the crate's front page gives it.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// Each folder, with the others that it may import.
const LAYERS: [(&str, &[&str]); 5] = [
    ("magate", &["replication", "home", "site", "external"]),
    ("replication", &["home", "external"]),
    ("home", &["external"]),
    ("site", &["external"]),
    ("external", &[]),
];

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// What the code at a path names directly under `crate`.
fn imports(path: &Path) -> BTreeSet<String> {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|it| imports(&it.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let code: String = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let names = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => Vec::from_iter(words(&list[..list.find(';').unwrap()])),
        None => Vec::from_iter(words(rest).next()),
    });
    names.map(str::to_owned).collect()
}

#[test]
fn each_folder_imports_only_those_below_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(src.join("lib.rs")).unwrap();
    let module_of = |name: &String| {
        let mut exports = lib.split("pub use ").skip(1);
        let export = exports.find(|export| words(export).any(|word| word == name));
        let export = export.filter(|_| name.starts_with(char::is_uppercase));
        export.and_then(|export| words(export).next()).unwrap_or(name).to_owned()
    };
    for entry in fs::read_dir(&src).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        // The files at the top serve every folder. The settings among them hold plug-ins.
        let allowed = LAYERS.iter().find(|it| it.0 == name).map_or(&["external"][..], |it| it.1);
        for module in imports(&path).iter().map(module_of).filter(|it| src.join(it).is_dir()) {
            assert!(module == name || allowed.contains(&&*module), "{name} imports {module}");
        }
    }
}
