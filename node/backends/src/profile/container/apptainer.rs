//! Apptainer, which shares much with its host unless it is told not to.

use std::io;
use std::path::PathBuf;

use smartgrid_proto::Ending;

use super::view::View;
use super::{Container, Layer, mounts};
use crate::confinement::Network;
use crate::profile::host::{Variables, word};

const OPTIONS: [&str; 4] = [
    "--containall",
    "--no-mount=home,cwd,tmp,hostfs,bind-paths",
    "--no-privs",
    // It would otherwise expand variables' values as a shell does.
    "--no-eval",
];

/// Its own exit code, with a line that begins so.
const FAILURE: (i32, &str) = (255, "FATAL:");

fn file(container: &Container) -> Option<PathBuf> {
    Some(container.sif_directory.as_ref()?.join(format!("{}.sif", container.image)))
}

/// The runtime's arguments, and what is added to its environment.
pub(super) fn invocation(
    container: &Container,
    view: &View<'_>,
) -> io::Result<(Vec<String>, Variables)> {
    let mut words = vec!["exec".to_owned()];
    words.extend(container.options.iter().cloned());
    words.extend(OPTIONS.map(Into::into));
    words.push(format!("--pwd={}", view.workdir.as_deref().unwrap_or("/")));
    // It lets nothing else set `HOME`.
    let home = view.slot.home();
    words.push(format!("--home={}:{}", word(&home)?, word(&mounts::seen(view.task).home())?));
    if view.policy.network == Network::Host {
        words.push("--mount=type=bind,source=/etc/hosts,destination=/etc/hosts,readonly".into());
    } else {
        words.extend(["--net".into(), "--network=none".into()]);
    }
    if !view.nvidia_gpus().is_empty() {
        words.push("--nv".into());
    } else if view.devices().next().is_some() {
        words.push("--rocm".into());
    }
    if let Some(Layer::Directory(directory)) = &view.layer {
        words.push(format!("--overlay={}", word(directory)?));
    }
    words.extend(mounts::options(&view.mounts)?);
    let image = file(container).or_else(|| view.policy.shares.image());
    words.push(word(&image.ok_or_else(|| io::Error::other("its image has not been pulled"))?)?);
    words.extend(view.words.iter().cloned());

    let variables = view.variables.iter().filter(|(name, _)| *name != "HOME");
    Ok((words, variables.map(|(name, it)| (format!("APPTAINERENV_{name}"), it.clone())).collect()))
}

/// It keeps no record to ask, so this goes by its last words.
pub(super) fn interpret(container: &Container, code: i32, says: &str) -> Ending {
    let Some(says) = says.strip_prefix(FAILURE.1).filter(|_| code == FAILURE.0).map(str::trim)
    else {
        return Ending::Exited(code);
    };
    if file(container).is_some_and(|file| !file.exists()) {
        super::missing(&container.image, says)
    } else if says.contains("executable file not found") || says.starts_with("stat ") {
        Ending::NotFound(format!("its program is not in the image {}: {says}", container.image))
    } else if says == "permission denied" || says.starts_with("exec ") {
        Ending::NotRunnable(format!("its program cannot be run in {}: {says}", container.image))
    } else if says.contains("failed to set working directory") {
        container.misfit(says)
    } else {
        container.failed(says)
    }
}
