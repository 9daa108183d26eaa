//! A simulated power cut, which `kill -9` is not: the page cache survives that.
//!
//! The store is written on a loop-mounted image. A copy of the image, made without a sync, holds
//! only what has really reached the device.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use smartgrid_datastore::{FileStore, SledDisk, Store};
use smartgrid_proto::HomeTag;

use crate::Notes;

fn run(program: &str, arguments: &[&dyn AsRef<std::ffi::OsStr>]) {
    let status = Command::new(program).args(arguments).status().expect(program);
    assert!(status.success(), "{program} failed; this test needs root");
}

struct Mounted(PathBuf);

impl Mounted {
    fn new(image: &Path) -> Self {
        let point = image.with_extension("mounted");
        std::fs::create_dir(&point).unwrap();
        // A long commit interval keeps ext4 from syncing on its own during the test.
        run("mount", &[&"-o", &"loop,commit=600", &image, &point]);
        Self(point)
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        // Lazily, because sled closes its files on threads of its own.
        Command::new("umount").arg("--lazy").arg(&self.0).status().ok();
    }
}

fn value(key: u64) -> Vec<u8> {
    vec![key as u8; [10, 3000, 40_000, 300_000][key as usize % 4]]
}

#[test]
#[ignore = "needs root"]
fn a_power_cut_loses_nothing_that_was_committed() {
    let directory = tempfile::tempdir().unwrap();
    let image = directory.path().join("live.img");
    std::fs::File::create(&image).unwrap().set_len(128 << 20).unwrap();
    run("mkfs.ext4", &[&"-q", &image]);
    let live = Mounted::new(&image);
    let open =
        |at: &Mounted| Store::open(Arc::new(SledDisk::open(&at.0.join("store")).unwrap())).unwrap();
    let (mut store, files) = (open(&live), FileStore::open(&live.0.join("files")).unwrap());
    let home = HomeTag([1; 5]);

    for key in 0..120 {
        store.put::<Notes>(&key, &value(key));
        store.commit().unwrap();
        if key % 17 == 0 {
            let after_cut = |name: &str| {
                let copy = directory.path().join(format!("{name}{key}.img"));
                run("cp", &[&"--sparse=always", &image, &copy]);
                Mounted::new(&copy)
            };
            let found = open(&after_cut("store")).scan::<Notes>(.., usize::MAX).unwrap();
            assert!(
                found == Vec::from_iter((0..=key).map(|key| (key, value(key)))),
                "cut after {key}"
            );

            let blob = files.add(home, &value(key)[..]).unwrap();
            let copy = after_cut("files");
            let mut found = Vec::new();
            let mut file =
                FileStore::open(&copy.0.join("files")).unwrap().read(home, blob, 0).unwrap();
            std::io::copy(&mut file, &mut found).unwrap();
            assert!(found == value(key), "cut after file {key}");
        }
    }
}
