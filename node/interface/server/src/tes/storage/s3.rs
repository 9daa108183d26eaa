//! Inputs in S3, where a directory is the objects whose keys begin with its name and a `/`.

use std::io;

use smartgrid_proto::{RelPath, limits};
use smartgrid_transport::S3;

use super::{AllowedPath, InputEntry, OnEntry};

pub(super) fn read(
    s3: &S3,
    place: &AllowedPath,
    path: &RelPath,
    is_directory: bool,
    visit: OnEntry,
) -> io::Result<()> {
    let object = place.object().unwrap_or_default();
    let missing = match (!is_directory).then(|| s3.get(&object)) {
        Some(Ok(mut content)) => {
            return visit(path, InputEntry::File { content: &mut content, executable: false });
        }
        Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        Some(Err(error)) => error,
        None => io::Error::other("no object's key begins so"),
    };
    let keys = s3.list(&object, limits::ENTRIES)?;
    if keys.is_empty() {
        return Err(missing);
    }
    visit(path, InputEntry::Directory)?;
    for key in keys.iter().filter(|key| !key.is_empty()) {
        let below = key.parse::<RelPath>().ok();
        let below = below.filter(|below| below.as_str() == key.trim_end_matches('/'));
        let inner = below.as_ref().and_then(|below| format!("{path}/{below}").parse().ok());
        let unfit = || io::Error::other(format!("the key {key:?} in it is no file's path"));
        let (below, inner) = below.zip(inner).ok_or_else(unfit)?;
        let object = place.join(below.as_ref()).map_err(io::Error::other)?.object();
        if key.ends_with('/') {
            visit(&inner, InputEntry::Directory)?;
        } else {
            let content = &mut s3.get(&object.unwrap_or_default())?;
            visit(&inner, InputEntry::File { content, executable: false })?;
        }
    }
    Ok(())
}
