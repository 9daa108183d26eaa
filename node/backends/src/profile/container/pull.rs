//! Pulling an image for Apptainer, once for a site. The other runtimes keep images by themselves.

use smartgrid_proto::{Ending, Image, Launch};

use super::{Engine, Runtime, missing};
use crate::Settings;
use crate::account::Account;
use crate::local::Interest;
use crate::profile::host::word;
use crate::profile::tool::Tool;
use crate::shared::{Cache, Failure, Lease, Shares, Source, Variables, Want};

/// What registries say of an image that they do not have, or will not show.
const NO_SUCH_IMAGE: [&str; 5] =
    ["manifest unknown", "name unknown", "not found:", "unauthorized", "resource is denied"];

#[derive(Clone)]
pub(crate) struct Puller {
    tool: Tool,
    user: String,
    allowed: Vec<String>,
}

impl Puller {
    /// There is one if the site pulls images for Apptainer, and this machine has that.
    pub(crate) fn of(settings: &Settings) -> Option<Self> {
        let containers = settings.profiles.containers.as_ref();
        let containers = containers
            .filter(|it| it.runtime == Runtime::Apptainer && it.sif_directory.is_none())?;
        let engine =
            Engine::find(containers, settings, &Account::for_tasks(&settings.user).ok()?).ok()?;
        Some(Self {
            tool: engine.tool,
            user: settings.user.clone(),
            allowed: containers.images.clone(),
        })
    }

    pub(crate) fn want(&self, launch: &Launch) -> Option<Want> {
        let image = launch.work.action.needs.image.clone();
        let image =
            image.filter(|image| self.allowed.iter().any(|pattern| image.matches(pattern)))?;
        Some(Want::new(launch.attempt.job, Source::Image(image)))
    }

    /// It blocks.
    pub(crate) fn obtain(
        &self,
        cache: &Cache,
        want: &Want,
        image: &Image,
        interest: &Interest,
    ) -> Result<Lease, Failure> {
        cache.obtain(want, interest, |item| {
            let file = word(&item.files().join(Shares::IMAGE))?;
            let words = ["pull", "--disable-cache", &file, &format!("docker://{image}")];
            let patience = |waited| interest.check().is_ok() && waited < Cache::INSTALL_TIME;
            let pulled = self.tool.run_as(&self.user, &words, &patience);
            interest.check()?;
            pulled.map(|_| Variables::new()).map_err(|it| Failure::Install(it.to_string()))
        })
    }

    /// A registry that is away, or has been asked too often, is no fault of the job's.
    pub(crate) fn ending(image: &Image, cause: &str) -> Ending {
        let words = cause.to_lowercase().replace('_', " ");
        match NO_SUCH_IMAGE.iter().any(|it| words.contains(it)) {
            true => missing(image, cause),
            false => Ending::StartFault(format!("cannot pull the image {image}: {cause}")),
        }
    }
}
