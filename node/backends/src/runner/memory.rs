//! Keeping the tasks that set no memory aside within what the site has, all together.

use smartgrid_proto::{AttemptId, Limit, Size};

use super::attempts::{Held, Stage};
use super::serve::Runner;
use crate::helper::Instruction;

impl Runner {
    /// Takes note of a task's memory. If the site has too little for all, it stops the largest
    /// task that set none aside, and a guest's if the guests alone can make up the lack.
    pub(super) fn on_memory_in_use(&mut self, attempt: AttemptId, size: Size) {
        let Some(Held { stage: Stage::Running(task), .. }) = self.held.get_mut(&attempt) else {
            return;
        };
        let site_s = task.limits.site_memory;
        task.memory = task.memory.map(|_| size);

        // Those that are being stopped have no figure.
        let running = self.held.values_mut().filter_map(|held| match &mut held.stage {
            Stage::Running(task) => Some((task.memory?.0, held.resources.memory.0 == 0, task)),
            Stage::Ended(..) => None,
        });
        let mut tasks = Vec::from_iter(running);
        let lack = tasks.iter().map(|(used, ..)| used).sum::<u64>().saturating_sub(site_s.0);
        tasks.retain(|(_, states_none, _)| lack > 0 && *states_none);
        if tasks.iter().filter(|(.., task)| task.is_guest).map(|(used, ..)| used).sum::<u64>()
            >= lack
        {
            tasks.retain(|(.., task)| task.is_guest);
        }
        if let Some((.., task)) = tasks.into_iter().max_by_key(|(used, ..)| *used)
            && let Some(helper) = self.pool.helpers.get_mut(&task.slot)
        {
            task.memory = None;
            helper.link.send(&Instruction::Kill(Limit::SharedMemory(site_s)));
        }
    }
}
