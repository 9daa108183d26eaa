//! Job files, each recognised by its content and lowered into the one job model.
//!
//! This crate turns bytes into a [`Draft`], or into a [`Diagnostic`] that points at the error.
//! Nothing that changes a job's meaning is dropped in silence. It touches no clock, file or
//! socket: whoever calls it reads the files, and stages the inputs that the draft lists.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod agreement;
mod budget;
mod decimal;
mod diagnostic;
mod draft;
mod foreign;
mod glue;
mod input;
mod jdl;
mod jsdl;
mod metrics;
mod name_error;
pub mod sbatch;
mod shell;
mod suggest;
mod table;
pub mod tes;
mod text;
mod toml_job;
mod toml_syntax;
mod xml;
mod xpdl;

use smartgrid_proto::Sweep;

use self::diagnostic::ReadError;
use self::draft::{Builder, Lowered};
use self::suggest::suggest;

pub use agreement::agreement_as_xml;
pub use budget::Budget;
pub use diagnostic::Diagnostic;
pub use draft::{Draft, Format};
pub use glue::sites_as_glue;
pub use input::{Files, Input, Sent, Sheet};
pub use metrics::{MAX_METRICS, read_metrics};
pub use shell::program_name;
pub use suggest::for_placeholder;
pub use toml_job::write_job;

pub use table::{Listed, MAX_TABLE_BYTES, Rules, RulesIn, read_values};
pub use text::{MAX_FILE_BYTES, decode};
pub use toml_syntax::read_toml;

type Result<T, E = ReadError> = std::result::Result<T, E>;

/// Reads a job file in any known format. `given` is a sweep that the
/// caller will add to it, and whose values it may use.
pub fn read_job(
    bytes: &[u8],
    files: &dyn Files,
    given: Option<&Sweep>,
) -> Result<Draft, Diagnostic> {
    let text = text::decode(bytes)?;
    let (format, lowered) = match text.trim_start().chars().next() {
        None => return Err(Diagnostic::new("the file is empty").hint(toml_job::SMALLEST)),
        Some(_) if sbatch::recognises(&text) => {
            let lowered = sbatch::lower(&text).map_err(|error| error.locate(&text))?;
            return Ok(lowered.finish(Format::Sbatch, &text));
        }
        Some(_) if tes::recognises(&text) => return tes::draft(&text),
        Some('<') if xpdl::recognises(&text) => (Format::Xpdl, xpdl::lower(&text)),
        Some('<') => (Format::Jsdl, jsdl::lower(&text)),
        Some(_) if jdl::recognises(&text) => (Format::Jdl, jdl::lower(&text, files)),
        Some(_) => (Format::Toml, toml_job::lower(&text, files, given)),
    };
    match lowered {
        Ok(lowered) => Ok(lowered.finish(format, &text)),
        Err(error) => Err(foreign::recognise(&text).unwrap_or_else(|| error.locate(&text))),
    }
}

/// The TOML job file that says what this one does. It has been read back to make sure of that.
pub fn convert(bytes: &[u8], files: &dyn Files) -> Result<(String, Draft), Diagnostic> {
    let draft = read_job(bytes, files, None)?;
    if draft.format == Format::Toml {
        return Ok((text::decode(bytes)?, draft));
    }
    let text = write_job(&draft.job, &draft.sent, &draft.unsupported);
    let inexpressible = |why: &dyn std::fmt::Display| {
        Diagnostic::new(format!("a TOML job cannot say all of this: {why}"))
            .hint("submit the file as it is")
    };
    let again = read_job(text.as_bytes(), files, None).map_err(|why| inexpressible(&why))?;
    // A job that cannot run may lack the source of its standard input, which TOML would seek.
    let has_same_files = again.sent == draft.sent || !draft.unsupported.is_empty();
    match again.job == draft.job && has_same_files {
        true => Ok((text, draft)),
        false => Err(inexpressible(&"it would read as another job")),
    }
}
