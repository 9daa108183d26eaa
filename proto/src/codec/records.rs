//! The binary encoding of each part of the model that can grow.
//!
//! To add a field, name it under `required` if a node that ignored it would give a wrong result,
//! and else under `optional`. Then set it in a sample in `proto/tests/golden`.

use crate::message::Grant;
use crate::wire::Hello;
use crate::{Action, Capacity, Changes, Job, Needs, Outcome, Point, Step, record};

record!(json Job {
    fixed: [name, steps, after, site_check, priority, selection, replicate, keepers],
    optional: [invocation],
});

record!(json Changes { fixed: [priority, cores, memory, disk, gpus, time, sites, max_running] });

record!(json Step {
    fixed: [
        name, body, after, follows, when, sweep, max_running, max_failures, inputs, stock, picks,
    ],
});

record!(json Action {
    fixed: [
        executable, arguments, env, stdin, stdout, stderr, outputs, needs, retries, retry_delay,
        at_most_once, speculate, replacements, layout, ignore_error,
    ],
    required: [open_stdin, project, data, software, checkpoint, optional_outputs],
    optional: [metrics, checkpoint_every, merge_outputs, network_if_allowed],
});

record!(json Needs {
    fixed: [
        cores, memory, disk, gpus, time, network, require, sites, features, behaviour, image,
        processes, machines, app, requirements, rank,
    ],
    optional: [extensions, runs_once],
});

record!(Capacity {
    fixed: [
        cores, memory, disk, gpus, max_time, network, labels, features, closed, images, mpi,
        cluster, trouble, apps, is_keeper, keeps_for,
    ],
    optional: [extensions, saved, twin, not_lending, membership, first_addresses, pending],
});

record!(Point { fixed: [number, values, inputs], optional: [resume] });

record!(Outcome {
    fixed: [ending, usage, stdout, stderr, outputs],
    optional: [attached, checkpoint, left_out]
});

record!(Grant { fixed: [queue, agreement, granted, backlog, work_id, work, points] });

record!(Hello { fixed: [credentials, router, revocations] });
