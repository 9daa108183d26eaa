//! `[containers]`: the runtime for tasks with an image, and which images it may run.

use serde::Deserialize;
use smartgrid_backends::Runtime;
use smartgrid_proto::Image;

use super::Absolute;

/// `None` unless the operator names a runtime.
#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "Section")]
pub(crate) struct Containers(pub(crate) Option<smartgrid_backends::Containers>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Section {
    runtime: Option<Runtime>,
    images: Vec<Pattern>,
    command: Vec<String>,
    options: Vec<String>,
    sif_directory: Option<Absolute>,
}

impl TryFrom<Section> for Containers {
    type Error = &'static str;

    fn try_from(section: Section) -> Result<Self, Self::Error> {
        let Section { runtime, images, command, options, sif_directory } = section;
        match runtime {
            None if images.is_empty() => Ok(Self(None)),
            None => Err(r#"`images` need a `runtime`: "podman", "docker" or "apptainer""#),
            Some(_) if images.is_empty() => {
                Err(r#"list the `images` that tasks may run in; ["*"] allows any"#)
            }
            Some(runtime) if sif_directory.is_some() && runtime != Runtime::Apptainer => {
                Err("only Apptainer has a `sif_directory`")
            }
            Some(runtime) => Ok(Self(Some(smartgrid_backends::Containers {
                runtime,
                images: images.into_iter().map(|pattern| pattern.0).collect(),
                command,
                options,
                sif_directory: sif_directory.map(|path| path.0),
            }))),
        }
    }
}

/// One that some image can match.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Pattern(String);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let example = text.strip_suffix('*').map_or(text.clone(), |start| format!("{start}x"));
        match example.parse::<Image>() {
            Ok(_) => Ok(Self(text)),
            Err(_) => Err(format!("{text:?} is neither an image's name nor its start and a *")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(lines: &str) -> Result<bool, String> {
        toml::from_str(lines).map(|Containers(it)| it.is_some()).map_err(|it| it.to_string())
    }

    #[test]
    fn it_takes_both_a_runtime_and_images_to_enable_containers() {
        assert_eq!(read(""), Ok(false));
        assert_eq!(read("runtime = 'podman'\nimages = ['*', 'lab.example/*', 'a:1']"), Ok(true));
        for (lines, says) in [
            ("runtime = 'podman'", "list the `images`"),
            ("images = ['*']", "need a `runtime`"),
            ("runtime = 'lxc'", "apptainer"),
            ("runtime = 'docker'\nimages = ['*/tool']", "its start and a *"),
            ("runtime = 'docker'\nimages = ['*']\nsif_directory = '/sif'", "only Apptainer"),
        ] {
            assert!(read(lines).unwrap_err().contains(says), "{lines}");
        }
    }
}
