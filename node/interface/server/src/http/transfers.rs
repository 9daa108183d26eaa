//! A transfer holds a blocking thread for as long as its client takes. The runtime has 512, so
//! slow clients must not be able to hold them all. Past a limit, their transfers wait instead.

use tokio::sync::{Semaphore, SemaphorePermit};

const MAX_TRANSFERS: usize = 128;

pub(crate) static USERS_UPLOADS: TransferSlots = TransferSlots(Semaphore::const_new(MAX_TRANSFERS));
pub(crate) static ARCHIVES: TransferSlots = TransferSlots(Semaphore::const_new(MAX_TRANSFERS));

pub(crate) struct TransferSlots(Semaphore);

impl TransferSlots {
    pub(crate) async fn take(&'static self) -> SemaphorePermit<'static> {
        self.0.acquire().await.expect("it is never closed")
    }
}
