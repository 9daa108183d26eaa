//! What each of a task's executors asks of its site.

use smartgrid_proto::{Action, SiteName, Size};

use super::{Resources, each};
use crate::Diagnostic;

/// The keys of `backend_parameters` that mean something here, in any case.
pub const BACKEND_PARAMETERS: [&str; 4] = ["gpus", "network", "retries", "time"];

impl Resources {
    /// Drops the other keys, which a service must neither store nor return.
    pub fn drop_unsupported(&mut self) {
        self.backend_parameters.retain(|key, _| is_supported(key));
    }
}

fn is_supported(key: &str) -> bool {
    BACKEND_PARAMETERS.iter().any(|known| known.eq_ignore_ascii_case(key))
}

/// An action with no command yet.
pub(super) fn action(
    resources: Option<&Resources>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Action, Diagnostic> {
    let mut action = Action { network_if_allowed: true, ..Action::default() };
    let Some(resources) = resources else { return Ok(action) };
    let site = |zone: &String| zone.parse::<SiteName>().map_err(|error| format!(": {error}"));
    let sites = each("resources.zones", &resources.zones, site)?;
    action.needs.sites = sites.iter().map(SiteName::to_string).collect();
    action.needs.cores = resources.cpu_cores.unwrap_or(1).max(1);
    action.needs.memory = size("ram_gb", resources.ram_gb)?;
    action.needs.disk = size("disk_gb", resources.disk_gb)?;
    for (key, value) in &resources.backend_parameters {
        let about =
            |what: &str| Diagnostic::new(format!("resources.backend_parameters: `{key}` {what}"));
        let known = format!("the keys are {}", BACKEND_PARAMETERS.join(", "));
        if is_supported(key) {
            set(&mut action, key, value)
                .map_err(|expected| about(&format!("is {value:?}, and not {expected}")))?;
        } else if resources.backend_parameters_strict == Some(true) {
            return Err(about("is not supported").hint(known));
        } else {
            warnings.push(about("is not supported, and is ignored").hint(known));
        }
    }
    Ok(action)
}

fn size(field: &str, gigabytes: Option<f64>) -> Result<Size, Diagnostic> {
    let megabytes = (gigabytes.unwrap_or(0.0) * 1024.0).ceil();
    match (0.0..1e12).contains(&megabytes) {
        true => Ok(Size((megabytes as u64) << 20)),
        false => Err(Diagnostic::new(format!("resources.{field}: it is negative, or too large"))),
    }
}

/// Fails with what was expected.
fn set(action: &mut Action, key: &str, value: &str) -> Result<(), &'static str> {
    let number = || value.parse().map_err(|_| "a whole number");
    match key.to_ascii_lowercase().as_str() {
        "gpus" => action.needs.gpus = number()?,
        "network" => {
            action.needs.network =
                value.to_ascii_lowercase().parse().map_err(|_| "true or false")?;
            action.network_if_allowed = false;
        }
        "retries" => action.retries = number()?,
        "time" => {
            action.needs.time = Some(value.parse().map_err(|_| "a time with a unit, such as 90m")?)
        }
        other => unreachable!("`{other}` is no backend parameter"),
    }
    Ok(())
}
