use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::*;

/// `in` is readable and `out` is shared, but for the node's directory in it. Each user has a part
/// of `lab/users`, and reads all else in `lab`.
struct Site {
    root: TempDir,
    storage: Storage,
    user: Option<UserName>,
}

impl Site {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        for file in [
            "in/a",
            "in/tree/b",
            "inner/secret",
            "out/node/token",
            "out/old",
            "lab/users/bob/b",
            "lab/users/bob/public/p",
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, file).unwrap();
        }
        let prefix =
            |name: &str| root.path().join(name).to_str().unwrap().to_owned().try_into().unwrap();
        let web = "https://lab.example/data".to_owned().try_into().unwrap();
        symlink("lab", root.path().join("alias")).unwrap();
        let readable = ["in", "lab", "alias", "lab/users", "lab/users/bob/public"].map(prefix);
        let (readable, closed) = ([&readable[..], &[web]].concat(), root.path().join("out/node"));
        let storage = Storage::new(
            &readable,
            &[prefix("lab/users")],
            &[prefix("out")],
            &[closed],
            Default::default(),
        );
        Self { root, storage, user: "ada".parse().ok() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn url(&self, name: &str) -> Location {
        format!("file://{}/{name}", self.root.path().display()).parse().unwrap()
    }

    /// The contents of the files there.
    fn read(&self, name: &str) -> Result<Vec<String>, String> {
        let mut contents = Vec::new();
        let read = self.storage.for_reading(self.user.as_ref(), &self.url(name))?.read(
            &"x".parse().unwrap(),
            false,
            &mut |_, found| {
                if let InputEntry::File { content, .. } = found {
                    contents.push(io::read_to_string(content)?);
                }
                Ok(())
            },
        );
        contents.sort();
        read.map(|()| contents).map_err(|error| error.to_string())
    }

    fn write(&self, name: &str, content: impl Read) -> Result<(), String> {
        let place = self.storage.for_writing(self.user.as_ref(), &self.url(name))?;
        place.write(content, false, "draft").map_err(|error| error.to_string())
    }
}

#[track_caller]
fn assert_refused<T>(result: Result<T, String>, saying: &str) {
    let why = result.err().expect("it is refused");
    assert!(why.contains(saying), "{why}");
}

#[test]
fn what_lies_under_a_prefix_is_read_and_written() {
    let site = Site::new();
    assert_eq!(site.read("in").unwrap(), ["in/a", "in/tree/b"]);
    site.write("out/new/c", &b"new"[..]).unwrap();
    assert_eq!(site.read("out/new/c").unwrap(), ["new"]);
    assert_refused(site.write("in/c", io::empty()), "no prefix that this node may write");
}

#[test]
fn a_user_has_their_own_part_of_a_writable_prefix_and_the_operator_all() {
    let mut site = Site::new();
    assert_refused(site.write("lab/users/ada", io::empty()), "directory");
    site.write("lab/users/ada/a", &b"hers"[..]).unwrap();
    assert_eq!(site.read("lab/users/ada").unwrap(), ["hers"]);
    for name in ["lab/users", "lab/users/bob/b", "lab/users/./bob/b", "lab/users/ada.b/b"] {
        assert_refused(site.read(name), "lab/users/ada");
        assert_refused(site.write(name, io::empty()), "lab/users/ada");
    }
    assert_refused(site.read("lab/users/ada/../bob/b"), "without `..`");
    symlink("../bob", site.path("lab/users/ada/door")).unwrap();
    assert_refused(site.read("lab/users/ada/door/b"), "is a symbolic link");

    site.user = None;
    assert_eq!(site.read("lab/users/ada/a").unwrap(), ["hers"]);
}

#[test]
fn only_a_narrower_prefix_opens_another_users_part() {
    let site = Site::new();
    for name in ["lab", "alias/users/bob/b"] {
        assert_refused(site.read(name), "other users' parts");
    }
    assert_eq!(site.read("lab/users/bob/public").unwrap(), ["lab/users/bob/public/p"]);
}

#[test]
fn no_spelling_of_a_path_leaves_its_prefix() {
    let site = Site::new();
    assert_refused(site.read("inner/secret"), "under no prefix");
    for name in ["in/../inner/secret", "in/%2e%2E/inner/secret", "in/..%2finner/secret"] {
        assert_refused(site.read(name), "without `..`");
    }
}

#[test]
fn a_symbolic_link_is_never_followed() {
    let site = Site::new();
    for (link, target) in
        [("in/tree/file", "inner/secret"), ("out/door", "inner"), ("out/file", "inner/secret")]
    {
        symlink(site.path(target), site.path(link)).unwrap();
    }
    for name in ["in/tree/file", "in/tree", "out/door/secret"] {
        assert_refused(site.read(name), "is a symbolic link");
    }
    assert_refused(site.write("out/door/secret", io::empty()), "is a symbolic link");
    site.write("out/file", io::empty()).unwrap();
    assert_eq!(fs::read_to_string(site.path("inner/secret")).unwrap(), "inner/secret");
}

#[test]
fn a_prefix_cannot_be_swapped_for_a_link() {
    let site = Site::new();
    fs::remove_dir_all(site.path("in")).unwrap();
    symlink(site.path("inner"), site.path("in")).unwrap();
    assert_refused(site.read("in/secret"), "lead elsewhere");
}

#[test]
fn the_node_s_directory_is_closed_even_under_a_prefix() {
    let site = Site::new();
    for name in ["out/node/token", "out/./node", "out"] {
        assert_refused(site.read(name), "the node's own files");
    }
    assert_refused(site.write("out/node/smartgrid.toml", io::empty()), "the node's own files");
}

#[test]
fn a_write_that_breaks_off_leaves_what_was_there() {
    let site = Site::new();
    let unreadable = fs::File::open(site.path("in")).unwrap();
    assert_refused(site.write("out/old", b"half".chain(unreadable)), "directory");
    assert_eq!(site.read("out/old").unwrap(), ["out/old"]);
    assert!(!site.path("out/draft").exists());
}

#[test]
fn no_spelling_of_a_url_leaves_its_prefix() {
    let site = Site::new();
    let is_allowed = |url: &str| site.storage.for_reading(None, &url.parse().unwrap()).is_ok();
    for url in ["https://lab.example/data/a%20b?c=../d", "HTTPS://LAB.example:443/data"] {
        assert!(is_allowed(url), "{url}");
    }
    for server in [
        "http://lab.example",
        "https://lab.example:8443",
        "https://lab.example.org",
        "https://lab.example@other.example",
    ] {
        assert!(!is_allowed(&format!("{server}/data/a")), "{server}");
    }
    for rest in
        ["base", "/../a", "/%2e%2e/a", "/..%2fa", "/a%5c..", "/..;/a", "/%252e%252e/a", "\\..\\a"]
    {
        assert!(!is_allowed(&format!("https://lab.example/data{rest}")), "{rest}");
    }
}
