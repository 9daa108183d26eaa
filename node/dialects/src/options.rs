//! The operator's settings.

use serde::{Deserialize, Serialize};

use crate::InvalidOptions;

/// What the operator says about every job of a site.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options {
    /// The queue or partition. HTCondor has none.
    pub queue: Option<String>,
    /// Who is charged: an account, a Grid Engine project or an HTCondor accounting group.
    pub account: Option<String>,
    /// More directives, one a line, without a prefix such as `#SBATCH`. Where a request says
    /// otherwise, the request holds.
    pub directives: Vec<String>,
    /// Lines for a Bash login shell to run before the command, such as `module load`. The job
    /// fails if one of them does.
    pub prologue: String,
    /// The login name of the user who submits, whose jobs are listed.
    pub user: String,
    /// Ignored by the other systems.
    pub grid_engine: GridEngineOptions,
}

/// The names that differ from one Grid Engine to the next. Each is discovered unless it is set.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GridEngineOptions {
    /// The parallel environment for several cores on one machine.
    pub smp_environment: Option<String>,
    /// The parallel environment for several machines.
    pub mpi_environment: Option<String>,
    /// The resource through which memory is asked for, such as `h_vmem`.
    pub memory_resource: Option<String>,
    /// The resource through which GPUs are asked for.
    pub gpu_resource: Option<String>,
}

impl Options {
    pub(crate) fn check(&self) -> Result<(), InvalidOptions> {
        let refuse = |setting, value: &str, problem| {
            Err(InvalidOptions { setting, value: value.into(), problem })
        };
        let names = [
            ("user", Some(&self.user)),
            ("queue", self.queue.as_ref()),
            ("account", self.account.as_ref()),
            ("SMP environment", self.grid_engine.smp_environment.as_ref()),
            ("MPI environment", self.grid_engine.mpi_environment.as_ref()),
            ("memory resource", self.grid_engine.memory_resource.as_ref()),
            ("GPU resource", self.grid_engine.gpu_resource.as_ref()),
        ];
        for (setting, name) in names {
            if let Some(name) = name.filter(|name| !is_name(name)) {
                let problem = "must be letters, digits and _ . , : @ + / -, and not begin with -";
                return refuse(setting, name, problem);
            }
        }
        for directive in &self.directives {
            if directive.trim().is_empty() || directive.contains(char::is_control) {
                return refuse("directive", directive, "must be one line of text");
            }
            if directive.trim_start().starts_with('#') {
                return refuse("directive", directive, "must be written without its # prefix");
            }
            if directive.trim_end().ends_with('\\') {
                return refuse("directive", directive, "must not end with a backslash");
            }
        }
        if self.prologue.contains(['\0', '\r']) {
            return refuse("prologue", &self.prologue, "must have no NUL or carriage return");
        }
        Ok(())
    }

    /// The other Slurm cluster that the directives send jobs to.
    pub fn cluster(&self) -> Option<String> {
        self.directive_value(&["--clusters", "--cluster", "-M"])
    }

    /// What the directives give last to one of `flags`, as `FLAG VALUE` or `FLAG=VALUE`.
    pub(crate) fn directive_value(&self, flags: &[&str]) -> Option<String> {
        let words = self.directives.iter().flat_map(|line| line.split([' ', '=']));
        let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
        let pair = words.windows(2).rfind(|pair| flags.contains(&pair[0]))?;
        Some(pair[1].trim_matches(['"', '\'']).to_owned())
    }
}

/// Whether `text` can stand as one argument or value without quotes, in every system.
pub(crate) fn is_name(text: &str) -> bool {
    let plain = |c: char| c.is_alphanumeric() || "_.,:@+/-".contains(c);
    !text.is_empty() && !text.starts_with('-') && text.chars().all(plain)
}
