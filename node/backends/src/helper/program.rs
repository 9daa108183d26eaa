//! Finding a task's program, and saying why it does not start.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use smartgrid_proto::Ending;

const SEND_IT: &str = "send it with --input, or ask the site's operator to";
const LIST_IT: &str = "add its directory to `readable` under [tasks]";

pub(crate) fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

/// Looks a bare name up in `search_path` and then in the working directory.
pub(crate) fn find(name: &str, search_path: &str) -> Result<PathBuf, Ending> {
    let program = if name.contains('/') {
        PathBuf::from(name)
    } else {
        let mut candidates = search_path.split(':').map(|place| Path::new(place).join(name));
        let input = || Some(Path::new(".").join(name)).filter(|path| path.is_file());
        candidates.find(|path| is_executable(path)).or_else(input).ok_or_else(|| {
            Ending::NotFound(format!(
                "{name}{} ({search_path}) nor among its inputs; send it with --input, --pip or \
                 --conda, or give its full path if the site lists its directory in `readable` \
                 under [tasks]",
                Ending::NOT_ON_PATH
            ))
        })?
    };
    // With `#!/usr/bin/env`, such a script would start and then fail obscurely.
    if program.is_relative() && interpreter_line(&program).is_some_and(|it| it.ends_with('\r')) {
        return Err(diagnose(&program, Errno::ENOENT));
    }
    Ok(program)
}

fn first_line(program: &Path) -> Option<Vec<u8>> {
    if !program.is_file() {
        return None;
    }
    let mut head = Vec::with_capacity(256);
    File::open(program).ok()?.take(256).read_to_end(&mut head).ok()?;
    head.split(|byte| *byte == b'\n').next().map(Vec::from)
}

pub(crate) fn interpreter_line(program: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(first_line(program)?.strip_prefix(b"#!")?).into_owned())
}

/// Whether a shell would take this for a script.
pub(super) fn is_text(program: &Path) -> bool {
    first_line(program).is_some_and(|line| !line.contains(&0) && !line.starts_with(b"\x7fELF"))
}

/// The ending of a task whose program the kernel refused with this error.
pub(crate) fn diagnose(program: &Path, error: Errno) -> Ending {
    let name = program.display();
    if matches!(error, Errno::EAGAIN | Errno::ENOMEM | Errno::EMFILE | Errno::ENFILE | Errno::EIO) {
        return Ending::StartFault(format!("cannot start {name}: {}", error.desc()));
    }
    let found = match fs::metadata(program).map_err(|error| error.kind()) {
        Err(io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ending::NotFound(format!(
                "{name} does not exist at this site; {SEND_IT} install it and {LIST_IT}"
            ));
        }
        found => found.ok(),
    };
    let line = interpreter_line(program);
    let interpreter = line.as_deref().and_then(|line| line.split_whitespace().next());
    let cause = match (error, interpreter) {
        _ if found.as_ref().is_some_and(fs::Metadata::is_dir) => "is a directory".into(),
        _ if line.as_ref().is_some_and(|line| line.ends_with('\r')) => {
            "has Windows (CRLF) line endings, which break its #! line; convert it with dos2unix"
                .into()
        }
        _ if found.is_some() && !is_executable(program) => {
            "is not executable; give it the permission with chmod +x".into()
        }
        (Errno::ENOENT, Some(interpreter)) => {
            format!("needs the interpreter {interpreter}, which does not exist at this site")
        }
        (Errno::ENOENT, None) => "needs a dynamic loader that does not exist at this site".into(),
        (Errno::EACCES, _) if is_on_noexec_mount(program) => {
            "lies on a file system that is mounted noexec; if it is an input, the site's operator \
             can set `scratch` under [tasks]"
                .into()
        }
        (Errno::EACCES, Some(interpreter)) => {
            format!(
                "needs the interpreter {interpreter}, which tasks may not run; the site's \
                 operator can {LIST_IT}"
            )
        }
        (Errno::EACCES, None) => format!("is out of tasks' reach; {SEND_IT} {LIST_IT}"),
        (Errno::ENOEXEC, _) => {
            format!("is not a program for this site's {} Linux", std::env::consts::ARCH)
        }
        _ => format!("cannot be run: {}", error.desc()),
    };
    Ending::NotRunnable(format!("{name} {cause}"))
}

fn is_on_noexec_mount(program: &Path) -> bool {
    rustix::fs::statvfs(program)
        .is_ok_and(|mount| mount.f_flag.contains(rustix::fs::StatVfsMountFlags::NOEXEC))
}
