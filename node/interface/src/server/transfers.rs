//! A transfer holds a blocking thread for as long as its client takes. The runtime has 512, so
//! slow clients must not be able to hold them all; theirs wait their turn instead.

use tokio::sync::{Semaphore, SemaphorePermit};

const AT_ONCE: usize = 128;

pub(super) static USERS_UPLOADS: Turns = Turns(Semaphore::const_new(AT_ONCE));
pub(super) static ARCHIVES: Turns = Turns(Semaphore::const_new(AT_ONCE));

pub(super) struct Turns(Semaphore);

impl Turns {
    pub(super) async fn take(&'static self) -> SemaphorePermit<'static> {
        self.0.acquire().await.expect("it is never closed")
    }
}
