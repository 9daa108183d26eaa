//! The store on sled and its twin in memory pass the same tests.

mod contract;
mod export;
mod migration;
mod power_cut;
mod room;

use std::sync::Arc;

use smartgrid_datastore::{Disk, Durable, MemoryDisk, SledDisk, Table, TableId, table};

/// Tables that borrow the places of real ones.
type Notes = Blobs<true>;
type Others = Blobs<false>;

struct Blobs<const IS_FIRST: bool>;

impl<const IS_FIRST: bool> Table for Blobs<IS_FIRST> {
    type Key = u64;
    type Value = Vec<u8>;
}

impl<const IS_FIRST: bool> Durable for Blobs<IS_FIRST> {
    const ID: TableId = if IS_FIRST { TableId::Log } else { TableId::Results };
}

table! {
    Gauges: u64 => u32;
}

/// Runs each test of the contract on both disks.
macro_rules! on_both_disks {
    ($($test:ident),+ $(,)?) => {
        mod on_sled {
            use super::*;
            $(#[test]
            fn $test() {
                let directory = tempfile::tempdir().unwrap();
                contract::$test(Arc::new(SledDisk::open(&directory.path().join("store")).unwrap()) as Arc<dyn Disk>);
            })+
        }

        mod in_memory {
            use super::*;
            $(#[test]
            fn $test() {
                contract::$test(Arc::new(MemoryDisk::default()) as Arc<dyn Disk>);
            })+
        }
    };
}

on_both_disks!(
    a_crash_keeps_what_was_committed_and_nothing_else,
    reads_agree_with_a_model_at_every_stage_of_a_commit,
    a_trigger_fires_at_once_and_a_laggard_rescans,
    an_effect_waits_for_the_writes_before_it_only,
    writes_go_on_gathering_through_a_pause,
    what_gathers_during_a_commit_is_the_next_batch,
);
