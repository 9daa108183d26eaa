//! A stand-in for a site's batch system, which schedules once a second.

use smartgrid_magate::{BatchLimits, Event};
use smartgrid_proto::{AllocationId, AllocationNews, Machines, Shape, Size, Survey};

use crate::world::{World, secs};

#[derive(Default)]
pub(crate) struct Cluster {
    pub(crate) survey: Option<Survey>,
    /// The cores that other people's jobs leave.
    pub(crate) open_cores: u32,
    /// Why it refuses every job.
    pub(crate) refusal: Option<&'static str>,
    pub(crate) queued: Vec<(AllocationId, Shape)>,
    pub(crate) running: Vec<(AllocationId, Shape)>,
    pub(crate) submitted: usize,
}

impl Cluster {
    pub(crate) fn submit(&mut self, id: AllocationId, shape: Shape) {
        self.submitted += 1;
        self.queued.push((id, shape));
    }

    pub(crate) fn cancel(&mut self, id: AllocationId) {
        [&mut self.queued, &mut self.running]
            .into_iter()
            .for_each(|it| it.retain(|job| job.0 != id));
    }

    pub(crate) fn inventory(&self) -> Vec<(AllocationId, Shape)> {
        [&self.queued[..], &self.running].concat()
    }

    /// What a daemon hears when it attaches.
    pub(crate) fn events(&self) -> impl Iterator<Item = Event> {
        let up = self.running.iter().map(|&(id, _)| Event::Allocation(id, AllocationNews::Up));
        self.survey.clone().map(Event::Surveyed).into_iter().chain(up)
    }

    fn schedule(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        for job @ (id, shape) in std::mem::take(&mut self.queued) {
            let held: u32 = self.running.iter().map(|(_, shape)| shape.cores).sum();
            if let Some(reason) = self.refusal {
                events.push(Event::Allocation(id, AllocationNews::Refused(reason.into())));
            } else if held + shape.cores <= self.open_cores {
                self.running.push(job);
                events.push(Event::Allocation(id, AllocationNews::Up));
            } else {
                self.queued.push(job);
            }
        }
        events
    }
}

impl World {
    /// Puts a site's cores behind a batch system, on machines of four, of which so many are free.
    pub(crate) fn make_cluster(&mut self, site: usize, open_cores: u32, max_queued: usize) {
        let node = &mut self.nodes[site];
        let (cores, memory) = (node.settings.capacity.cores, node.settings.capacity.memory);
        let machines =
            Machines { count: cores.div_ceil(4), cores: 4, memory: Size(1 << 30), gpus: 0 };
        node.cluster.survey = Some(Survey {
            pending: None,
            cores,
            memory,
            machines,
            free_cores: open_cores,
            is_capped: true,
            ..Survey::default()
        });
        node.cluster.open_cores = open_cores;
        node.settings.batch = Some(BatchLimits { max_queued, linger: secs(5) });
        (node.settings.capacity.mpi, node.settings.capacity.network) = (true, true);
        self.start(site);
        self.pass(secs(2));
    }

    pub(crate) fn schedule_batch_jobs(&mut self, site: usize) {
        self.nodes[site].cluster.schedule().into_iter().for_each(|event| self.tell(site, event));
    }
}
