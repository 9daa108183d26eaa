//! Job files on their way in, and output files on their way out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smartgrid_proto::{Blob, FileEntry, Hash, PublicKey, RelPath, StepName, TaskIndex};

/// With these, a large upload that breaks off can be resumed.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct UploadQuery {
    /// The BLAKE3 hash of the whole file.
    pub hash: Option<Hash>,
    /// Its length in bytes.
    pub size: Option<u64>,
    /// The bytes that the body leaves out at its start, as the node has them.
    pub offset: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MissingFilesRequest {
    /// Up to 1,000.
    #[schemars(length(max = crate::MAX_PAGE))]
    pub files: Vec<Blob>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct MissingFiles {
    pub missing: Vec<MissingFile>,
}

/// A file that the caller must upload before a job can name it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct MissingFile {
    pub blob: Blob,
    /// How many of its bytes an earlier upload has brought.
    pub offset: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobFileRequest {
    /// Which of the files is the job file.
    pub path: RelPath,
    /// All that it can name, uploaded before.
    pub files: Vec<FileEntry>,
    pub owner: Option<PublicKey>,
    pub idempotency_key: Option<String>,
}

/// What a job file would run.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct JobFileView {
    pub format: String,
    pub name: Option<String>,
    /// How many, unless only a run can tell.
    pub tasks: Option<u64>,
    /// The outermost ones.
    pub steps: Vec<StepName>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct FilesView {
    pub files: Vec<FileView>,
    /// Where the next page begins, unless this is the last.
    pub next: Option<String>,
}

/// A file that a task has left, or that one of the outermost skeletons has yielded.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct FileView {
    pub task: Option<TaskIndex>,
    /// The skeleton.
    pub step: Option<StepName>,
    pub path: RelPath,
    /// Where the archive has the files of that task or skeleton.
    pub directory: String,
    pub size_bytes: u64,
}

/// Which of a job's files an archive is to hold.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OutputsRequest {
    /// With any of these two, only the files of these steps, with their parts, and of these tasks.
    pub steps: Vec<StepName>,
    pub tasks: Vec<TaskIndex>,
    /// Also each ended task's `stdout` and `stderr`, below `_logs`.
    pub logs: bool,
    /// Also the running tasks' files as they are now, below `_running`, and the saved checkpoints
    /// of others, below `_checkpoint`.
    pub unfinished: bool,
    /// The large files that the caller has, each with how many of its first bytes. Those are left out.
    pub have: Vec<(Hash, u64)>,
}

/// What a caller has stored of an ended job, whole.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Receipt {
    pub outputs: bool,
    pub logs: bool,
}

impl OutputsRequest {
    /// A larger file comes with a PAX record of this name: its hash, and how many bytes are left out.
    pub const LARGE: u64 = 16 << 10;
    pub const RECORD: &str = "SMARTGRID.rest";
    /// The most files in `have`.
    pub const MAX_HAVE: usize = 50_000;

    /// Whether it asks for the outputs of all tasks.
    pub fn is_for_all(&self) -> bool {
        self.steps.is_empty() && self.tasks.is_empty()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DownloadRequest {
    /// A job's `outputs` or `file` route, such as `/jobs/last/outputs`.
    #[schemars(regex(pattern = "^/jobs/[^/]+/(outputs|file)([?]|$)"))]
    pub route: String,
    /// The name under which a browser is to save it.
    #[schemars(length(min = 1, max = 255))]
    pub name: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct DownloadView {
    /// A path on this node that needs no token, and works once.
    pub url: String,
    pub expires_s: u64,
}
