//! Podman and Docker, which share most of a command line.

use std::{fs, io};

use nix::unistd::{getegid, geteuid};
use smartgrid_proto::{Ending, Limit};

use super::view::View;
use super::{Container, Runtime, engine, mounts};
use crate::confinement::Network;
use crate::confinement::container::name_servers;
use crate::profile::host::{Variables, word};
use crate::protocol::Command;

const COMMON: [&str; 8] = [
    "--interactive",
    // The kernel spares a container's first process the signals that it has no handler for.
    "--init",
    "--entrypoint=",
    "--cap-drop=all",
    "--security-opt=no-new-privileges",
    "--no-healthcheck",
    "--log-driver=none",
    "--quiet",
];

const PODMAN: [&str; 4] = [
    // Rootless, this is the one id that is the tasks' user outside, with subordinate ids or not.
    "--user=0:0",
    "--http-proxy=false",
    "--image-volume=ignore",
    "--sdnotify=ignore",
];

/// What they say of a working directory or a mount that does not go with the image.
const MISFITS: [&str; 3] = ["workdir", "not a directory", "is a directory"];

/// Both read an environment file by lines of up to 64 KiB.
const LONGEST_LINE: usize = 60_000;

/// The runtime's arguments, and what is added to its environment.
pub(super) fn invocation(
    container: &Container,
    view: &View<'_>,
) -> io::Result<(Vec<String>, Variables)> {
    let mut words = vec!["run".to_owned()];
    words.extend(container.options.iter().cloned());
    words.extend(COMMON.map(Into::into));
    words.extend([
        format!("--name={}", view.name),
        format!("--shm-size={}", view.task.limits.memory.0.min(1 << 60) + (1 << 20)),
        format!("--label={}", engine::label(view.slot.scratch())),
    ]);
    words.extend(view.workdir.iter().map(|path| format!("--workdir={path}")));
    words.extend(network(view)?);
    match (&view.layer, container.engine.runtime) {
        (None, _) => words.push("--read-only".into()),
        // Images leave directories, even their root, for root to write in without the permission.
        (Some(_), Runtime::Podman) => words.push("--cap-add=dac_override".into()),
        (Some(_), _) => {}
    }
    match container.engine.runtime {
        Runtime::Docker => words.extend(docker(view)),
        _ => words.extend(PODMAN.map(Into::into)),
    }
    words.extend(gpus(container.engine.runtime, view));
    words.extend(mounts::options(&view.mounts)?);
    words.extend(variables(view)?);
    words.push(container.image.to_string());
    words.extend(view.words.iter().cloned());
    let script = view.variables.get_key_value(Command::SCRIPT);
    Ok((words, Variables::from_iter(script.map(|(name, text)| (name.clone(), text.clone())))))
}

fn network(view: &View<'_>) -> io::Result<Vec<String>> {
    Ok(match view.policy.network {
        Network::Loopback => vec!["--network=none".into()],
        Network::Public(_) => {
            let servers = name_servers(view.policy).into_iter().map(|ip| format!("--dns={ip}"));
            servers.chain([format!("--network=ns:{}", word(&view.slot.network())?)]).collect()
        }
        Network::Host => Vec::new(),
    })
}

/// Docker's containers are its engine's children, so the helper cannot hold them to limits.
fn docker(view: &View<'_>) -> Vec<String> {
    const LEAST_MEMORY: u64 = 6 << 20;
    let limits = view.task.limits;
    let memory = limits.memory.0.clamp(LEAST_MEMORY, 1 << 62);
    let mut words = vec![
        format!("--user={}:{}", geteuid(), getegid()),
        format!("--memory={memory}"),
        format!("--memory-swap={memory}"),
        format!("--pids-limit={}", limits.processes.saturating_add(1)),
    ];
    if view.policy.yields {
        let cores = view.task.env.get("SMARTGRID_CORES").map_or("1", String::as_str);
        words.extend([format!("--cpus={cores}"), "--cpu-shares=2".into()]);
    }
    // The client hands a TERM only to the container's init, and the wrapper would not pass it on.
    words.extend(view.is_wrapped.then(|| "--env=TINI_KILL_PROCESS_GROUP=1".into()));
    words
}

fn gpus(runtime: Runtime, view: &View<'_>) -> Vec<String> {
    match (&view.nvidia_gpus()[..], runtime) {
        ([], _) => {
            let devices = view.devices().map(|device| format!("--device={}", device.display()));
            // CUDA's images ask for every GPU.
            devices.chain(["--env=NVIDIA_VISIBLE_DEVICES=void".into()]).collect()
        }
        (names, Runtime::Docker) => vec![format!(r#"--gpus="device={}""#, names.join(","))],
        (names, _) => names.iter().map(|name| format!("--device=nvidia.com/gpu={name}")).collect(),
    }
}

/// Anyone can read a command line, so only what no line of a file can hold goes there.
fn variables(view: &View<'_>) -> io::Result<Vec<String>> {
    // A name alone stands for the runtime's own variable.
    let line = |(name, value): (&String, &String)| match name == Command::SCRIPT {
        true => name.clone(),
        false => format!("{name}={value}"),
    };
    let all = view.variables.iter().map(line);
    let (lines, others): (Vec<_>, Vec<_>) =
        all.partition(|it| it.len() <= LONGEST_LINE && !it.contains(['\n', '\r']));
    let file = view.slot.private().join("variables");
    fs::write(&file, lines.join("\n"))?;
    let others = others.iter().map(|variable| format!("--env={variable}"));
    Ok([format!("--env-file={}", word(&file)?)].into_iter().chain(others).collect())
}

/// A task can exit with the codes that the runtime uses, so this asks whether it has run.
pub(super) fn interpret(container: &Container, view: &View<'_>, code: i32, says: &str) -> Ending {
    let ask = |words: &[&str]| container.engine.tool.ask(words);
    let format = "--format={{.State.Status}} {{.State.OOMKilled}}";
    let state = ask(&["container", "inspect", format, &view.name]).unwrap_or_default();
    let program = &view.task.executable;
    match state.split_once(' ') {
        Some((_, "true")) => Ending::OverLimit(Limit::Memory(view.task.limits.memory)),
        Some(("exited" | "stopped", _)) if says.contains("failed to exec pid1") => {
            Ending::NotFound(format!(
                "{program} cannot be run in the image {}: {says}",
                container.image
            ))
        }
        Some(("exited" | "stopped", _)) => Ending::Exited(code),
        Some(_) if view.task.layout.is_some() && MISFITS.iter().any(|it| says.contains(it)) => {
            container.misfit(says)
        }
        None if ask(&["image", "inspect", container.image.as_str()]).is_err()
            && ask(&["info"]).is_ok() =>
        {
            super::missing(&container.image, says)
        }
        _ => container.failed(says),
    }
}
