use std::sync::Mutex;

use smartgrid_dialects::{Cluster, Dialect, Invocation, Reply};
use smartgrid_proto::Shape;

use super::*;

/// A batch system that does as it is set to.
#[derive(Default)]
struct Mock {
    jobs: Vec<Listed>,
    unreadable: Vec<String>,
    is_away: bool,
    refuses_to_cancel: bool,
    /// What a submission answers, instead of the id.
    mishap: Option<NotSubmitted>,
    record: Option<End>,
    submissions: u32,
}

struct Shared(Arc<Mutex<Mock>>);

impl Shared {
    fn answer<T>(&self, answer: impl FnOnce(&mut Mock) -> T) -> Result<T, QueryError> {
        let mock = &mut self.0.lock().unwrap();
        if mock.is_away { Err(QueryError::Missing("controller".into())) } else { Ok(answer(mock)) }
    }
}

impl Dialect for Shared {
    fn submit(&self, _: &mut dyn Shell, request: &Request) -> Result<BatchId, NotSubmitted> {
        let (mock, id) = (&mut self.0.lock().unwrap(), BatchId("7".into()));
        mock.submissions += 1;
        if !mock.is_away && !matches!(mock.mishap, Some(NotSubmitted::Refused(_))) {
            mock.jobs.push(Listed {
                tag: request.tag.clone(),
                id: id.clone(),
                state: State::Queued,
                reason: None,
            });
        }
        mock.mishap.clone().map_or(Ok(id), Err)
    }

    fn list(&self, _: &mut dyn Shell, _: &str) -> Result<Listing, QueryError> {
        self.answer(|mock| Listing { jobs: mock.jobs.clone(), unreadable: mock.unreadable.clone() })
    }

    fn post_mortem(
        &self,
        _: &mut dyn Shell,
        _: &str,
        _: &BatchId,
    ) -> Result<Option<End>, QueryError> {
        self.answer(|mock| mock.record.clone())
    }

    fn cancel(&self, _: &mut dyn Shell, jobs: &[(String, BatchId)]) -> Result<(), QueryError> {
        if self.0.lock().unwrap().refuses_to_cancel {
            return Err(QueryError::Failed { program: "scancel", said: "denied".into() });
        }
        self.answer(|mock| mock.jobs.retain(|it| jobs.iter().all(|(tag, _)| *tag != it.tag)))
    }

    fn survey(&self, _: &mut dyn Shell) -> Result<Cluster, QueryError> {
        self.answer(|_| Cluster { cores: 2, ..Cluster::default() })
    }
}

struct NoShell;

impl Shell for NoShell {
    fn run(&mut self, _: Invocation) -> Reply {
        unreachable!("the mock runs nothing")
    }
}

const ONE: AllocationId = AllocationId(1);

/// A batch client that has tried to submit this many allocations.
fn client(mock: Mock, allocations: u64) -> (BatchClient<NoShell>, Arc<Mutex<Mock>>) {
    let mock = Arc::new(Mutex::new(mock));
    let dialects = Dialects { queues: vec![Box::new(Shared(mock.clone()))], whole: None };
    let mut client =
        BatchClient::new(dialects, NoShell, BatchSettings::example().into(), Sizes::default());
    for allocation in (1..=allocations).map(AllocationId) {
        let (tag, directory, command) =
            (tag(&client.settings, allocation), String::new(), Vec::new());
        let shape = Shape { machines: 1, processes: 1, cores: 1, ..Shape::default() };
        let request = Request { tag, shape, least_time: None, directory, command };
        client.accept(ClientRequest::Submit(allocation, 0, request));
    }
    while client.has_work() {
        client.work();
    }
    (client, mock)
}

/// What is found about allocations in `rounds` rounds.
fn after(rounds: u32, client: &mut BatchClient<NoShell>) -> Vec<ClientEvent> {
    (0..rounds).for_each(|_| client.round());
    client.take_events().into_iter().filter(|it| !matches!(it, ClientEvent::Surveyed(..))).collect()
}

fn timed_out() -> Option<NotSubmitted> {
    Some(NotSubmitted::Unknown("socket timed out".into()))
}

#[test]
fn a_submission_that_timed_out_is_found_by_its_tag_and_not_repeated() {
    let (mut client, mock) = client(Mock { mishap: timed_out(), ..Mock::default() }, 1);
    assert_eq!(after(10, &mut client), [ClientEvent::Submitted(ONE, BatchId("7".into()))]);
    assert_eq!(mock.lock().unwrap().submissions, 1);
}

#[test]
fn nothing_is_submitted_or_concluded_while_the_controller_is_away() {
    let (mut client, mock) =
        client(Mock { mishap: timed_out(), is_away: true, ..Mock::default() }, 5);
    assert_eq!(after(100, &mut client), []);
    assert!(!client.has_work() && mock.lock().unwrap().submissions == 1);

    mock.lock().unwrap().is_away = false;
    assert_eq!(after(MAX_MISSES, &mut client), [ClientEvent::Over(ONE, None)]);
    assert!(client.has_work());
}

#[test]
fn one_refusal_answers_for_all_equal_requests() {
    let mishap = Some(NotSubmitted::Refused("no such account".into()));
    let (mut client, mock) = client(Mock { mishap, ..Mock::default() }, 5);
    let refused =
        after(0, &mut client).into_iter().filter(|it| matches!(it, ClientEvent::Refused(..)));
    assert_eq!((refused.count(), mock.lock().unwrap().submissions), (5, 1));
}

#[test]
fn a_job_that_has_taken_over_an_id_is_not_taken_for_ours_and_a_stray_of_ours_is_cancelled() {
    let (mut client, mock) = client(Mock::default(), 1);
    after(1, &mut client);
    mock.lock().unwrap().jobs[0].tag = tag(&client.settings, AllocationId(99));
    assert_eq!(after(MAX_MISSES, &mut client), [ClientEvent::Over(ONE, None)]);
    assert_eq!(mock.lock().unwrap().jobs, []);
}

#[test]
fn a_record_that_is_written_late_is_waited_for() {
    let (mut client, mock) = client(Mock::default(), 1);
    mock.lock().unwrap().jobs.clear();
    assert_eq!(after(1, &mut client).len(), 1);
    mock.lock().unwrap().record = Some(End::OutOfMemory);
    assert_eq!(after(1, &mut client), [ClientEvent::Over(ONE, Some(End::OutOfMemory))]);
}

#[test]
fn a_job_whose_entry_cannot_be_read_is_neither_gone_nor_in_the_way_of_others() {
    let (mut client, mock) = client(Mock::default(), 1);
    after(1, &mut client);
    mock.lock().unwrap().jobs.clear();
    for entry in [format!("? {}", tag(&client.settings, ONE)), "7|RUNNING".into()] {
        mock.lock().unwrap().unreadable = vec![entry];
        assert_eq!(after(2 * MAX_MISSES, &mut client), []);
        assert_eq!(client.failure, None);
    }
    mock.lock().unwrap().unreadable = vec!["77|RUNNING".into()];
    assert_eq!(after(MAX_MISSES, &mut client), [ClientEvent::Over(ONE, None)]);
}

#[test]
fn a_job_that_cannot_be_cancelled_stops_no_other_and_is_tried_again() {
    let (mut client, mock) = client(Mock { refuses_to_cancel: true, ..Mock::default() }, 1);
    client.accept(ClientRequest::Drop { allocation: ONE, has_pilot: false });
    after(2, &mut client);
    assert_eq!((&client.failure, mock.lock().unwrap().jobs.len()), (&None, 1));
    mock.lock().unwrap().refuses_to_cancel = false;
    assert_eq!(after(2, &mut client), [ClientEvent::Over(ONE, None)]);
}
