//! The System V objects in a helper's IPC namespace, which outlive the processes that made them.

/// The requests for a namespace's totals, which `libc` does not name.
const SHM_INFO: libc::c_int = 14;
const SEM_INFO: libc::c_int = 19;
const MSG_INFO: libc::c_int = 12;

/// The kernel's `shm_info`.
#[repr(C)]
#[derive(Default)]
struct Segments {
    count: libc::c_int,
    _pages: libc::c_ulong,
    resident: libc::c_ulong,
    swapped: libc::c_ulong,
    _unused: [libc::c_ulong; 2],
}

#[allow(unsafe_code)]
fn segments() -> Segments {
    let mut segments = Segments::default();
    // SAFETY: this request fills that structure, or nothing.
    unsafe { libc::shmctl(0, SHM_INFO, (&raw mut segments).cast()) };
    segments
}

/// The memory in its segments.
pub(crate) fn bytes() -> u64 {
    let Segments { resident, swapped, .. } = segments();
    (resident + swapped) * rustix::param::page_size() as u64
}

/// Whether it has no segment, semaphore or message queue.
#[allow(unsafe_code)]
pub(crate) fn is_empty() -> bool {
    // SAFETY: both structures are plain numbers, and are those that these requests fill.
    let (semaphores, queues) = unsafe {
        let (mut semaphores, mut queues): (libc::seminfo, libc::msginfo) = std::mem::zeroed();
        libc::semctl(0, 0, SEM_INFO, &raw mut semaphores);
        libc::msgctl(0, MSG_INFO, (&raw mut queues).cast());
        (semaphores.semusz, queues.msgpool)
    };
    [segments().count, semaphores, queues] == [0; 3]
}
