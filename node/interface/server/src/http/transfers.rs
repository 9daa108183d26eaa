//! A transfer holds a blocking thread for as long as its client takes. The runtime has 512, so
//! slow clients must not be able to hold them all; theirs wait their turn instead.

use tokio::sync::{Semaphore, SemaphorePermit};

const AT_ONCE: usize = 128;

pub(crate) static USERS_UPLOADS: Turns = Turns(Semaphore::const_new(AT_ONCE));
pub(crate) static ARCHIVES: Turns = Turns(Semaphore::const_new(AT_ONCE));

pub(crate) struct Turns(Semaphore);

impl Turns {
    pub(crate) async fn take(&'static self) -> SemaphorePermit<'static> {
        self.0.acquire().await.expect("it is never closed")
    }
}
