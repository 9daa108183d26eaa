//! A transfer holds a blocking thread for as long as its client takes. The runtime has 512, so
//! slow clients must not be able to hold them all. Past a limit, their transfers wait instead.

use tokio::sync::Semaphore;

const MAX_TRANSFERS: usize = 128;

pub(crate) static USERS_UPLOADS: Semaphore = Semaphore::const_new(MAX_TRANSFERS);
pub(crate) static ARCHIVES: Semaphore = Semaphore::const_new(MAX_TRANSFERS);
