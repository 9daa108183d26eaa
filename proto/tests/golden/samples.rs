//! One value of every variant on the wire, with no two neighbouring fields alike.

use smartgrid_proto::message::*;
use smartgrid_proto::wire::*;
use smartgrid_proto::*;

pub(crate) const JOB: JobId = JobId { home: HomeTag([1, 2, 3, 4, 5]), number: 300 };
const ATTEMPT: Attempt = Attempt { task: TaskIndex(6), number: 7 };
const QUEUE: QueueId = QueueId(Stamp { boot: 8, sequence: 9 });
const AGREEMENT: AgreementId = AgreementId(Stamp { boot: 10, sequence: 11 });
const MACHINES: Machines = Machines { count: 14, cores: 15, memory: Size(16), gpus: 17 };
pub(crate) const BLOB: Blob = Blob { hash: Hash([12; 32]), size: Size(13) };
pub(crate) const TREE: Tree =
    Tree { listing: BLOB, content: Hash([16; 32]), entries: 14, size: Size(15) };

pub(crate) fn key(seed: u8) -> Keypair {
    Keypair::from_seed([seed; 32])
}

pub(crate) fn site(seed: u8) -> SiteId {
    SiteId(key(seed).public())
}

fn parse<T: std::str::FromStr<Err = ParseError>>(text: &str) -> T {
    text.parse().unwrap()
}

pub(crate) fn founder() -> Credentials {
    Credentials::found(&key(0), site(1), parse("a"))
}

fn membership() -> smartgrid_proto::Membership {
    smartgrid_proto::Membership::found(parse("g"), site(1)).admit(&key(1), site(2))
}

pub(crate) fn needs() -> Needs {
    Needs {
        cores: 2,
        memory: Size(3),
        disk: Size(4),
        gpus: 5,
        time: Some(Span::from_millis(6)),
        network: true,
        require: [("k".into(), "v".into())].into(),
        sites: ["s".into()].into(),
        features: [("f".into(), ["w".into()].into())].into(),
        behaviour: [("b".into(), "w".into())].into(),
        image: Some(parse("i")),
        processes: Some(7),
        machines: Some(8),
        app: Some("a".into()),
        requirements: Some(parse("true")),
        rank: Some(parse("1")),
        extensions: ["x".into()].into(),
        runs_once: true,
        unknown: Default::default(),
    }
}

pub(crate) fn advert() -> Signed<Advert> {
    key(1).sign(Advert {
        credentials: founder(),
        version: Stamp { boot: 1, sequence: 2 },
        addresses: vec![parse("h:1")],
        relays: vec![site(2)],
        capacity: Capacity {
            cores: 3,
            memory: Size(4),
            disk: Size(5),
            gpus: 6,
            max_time: Some(Span::from_millis(7)),
            network: true,
            labels: [("k".into(), "v".into())].into(),
            features: [("f".into(), ["w".into()].into())].into(),
            closed: Some(ClosedReason::DiskFull),
            images: vec!["i*".into()],
            mpi: true,
            cluster: Some(MACHINES),
            trouble: Some("t".into()),
            apps: ["a".into()].into(),
            is_keeper: true,
            keeps_for: [JOB.home].into(),
            saved: Stamp { boot: 1, sequence: 1 },
            twin: Some(Stamp { boot: 2, sequence: 3 }),
            extensions: ["x".into()].into(),
            not_lending: Some(NotLending::InUse),
            membership: Some(membership()),
            pending: Some("p".into()),
            first_addresses: Some(vec![parse("h:2")]),
            unknown: Default::default(),
        },
        load: Load {
            free_cores: 8,
            free_memory: Size(9),
            free_gpus: 10,
            running: 11,
            wait: Span::from_millis(12),
        },
    })
}

fn entries() -> Vec<FileEntry> {
    let kinds = [
        FileKind::Directory,
        FileKind::File { blob: BLOB, executable: true },
        FileKind::Tree(TREE),
    ];
    kinds.map(|kind| FileEntry { path: parse("p"), kind, modified: Some(FileTime(16)) }).into()
}

pub(crate) fn action() -> Action {
    Action {
        executable: "x".into(),
        arguments: vec!["a".into()],
        env: [("E".into(), "e".into())].into(),
        stdin: Some(parse("i")),
        stdout: Some(parse("o")),
        stderr: Some(parse("e")),
        outputs: vec![parse("r")],
        needs: needs(),
        retries: 4,
        retry_delay: Some(Span::from_millis(5)),
        at_most_once: true,
        speculate: true,
        replacements: vec![Replacement { file: parse("f"), token: "t".into(), value: "v".into() }],
        layout: Some(Layout { mounts: [parse("/m")].into(), workdir: Some(parse("/w")) }),
        ignore_error: true,
        open_stdin: true,
        project: Some(TREE),
        data: vec![parse("d")],
        software: Some(TREE),
        metrics: Some(parse("r")),
        checkpoint: vec![parse("c")],
        checkpoint_every: Some(Span::from_secs(6)),
        optional_outputs: true,
        merge_outputs: true,
        network_if_allowed: true,
        unknown: Default::default(),
    }
}

/// Each extension of a job and of its steps is set, as are those of the other samples.
pub(crate) fn job() -> Job {
    Job { invocation: Some("i".into()), ..action().into() }
}

pub(crate) fn commands() -> Vec<Message> {
    let grant = Grant {
        queue: QUEUE,
        agreement: AGREEMENT,
        granted: 1,
        backlog: Backlog { waiting: 2, waited: Span::from_millis(3), priority: -4 },
        work_id: WorkId(Stamp { boot: 4, sequence: 5 }),
        work: Some(Work { action: action(), inputs: entries() }.into()),
        points: vec![Point {
            number: 6,
            values: [("v".into(), "w".into())].into(),
            inputs: entries(),
            resume: Some(Resume { files: TREE, used: Span::from_millis(7) }),
            unknown: Default::default(),
        }],
        unknown: Default::default(),
    };
    let orders = [
        Order::Grant(grant),
        Order::Cancel,
        Order::Audit,
        Order::Release,
        Order::Saved(Span::from_millis(8)),
    ];
    let orders = orders.map(|order| Command::Job {
        job: JOB,
        proof: (order == Order::Audit).then(|| super::replication::proof().into()),
        attempts: vec![ATTEMPT],
        order,
    });
    let others = [
        Command::Offer {
            queue: QUEUE,
            needs: needs().into(),
            user: Some(key(3).public()),
            backlog: Backlog { waiting: 4, waited: Span::from_millis(5), priority: 6 },
        },
        Command::Withdraw(QUEUE),
    ];
    let stamp = Stamp { boot: 5, sequence: 6 };
    others
        .into_iter()
        .chain(orders)
        .map(|command| Message::MaGate(MaGateMessage::Command { stamp, command }))
        .collect()
}

pub(crate) fn inquiries() -> Vec<Message> {
    let fates = [JobEnd::Succeeded, JobEnd::Failed, JobEnd::Cancelled, JobEnd::Unknown];
    let fates = fates.map(|fate| MaGateMessage::JobEnd(JOB, fate));
    let others = [MaGateMessage::Recall(JOB, None), MaGateMessage::Recalled(JOB)];
    [MaGateMessage::Inquiry(JOB)]
        .into_iter()
        .chain(others)
        .chain(fates)
        .map(Message::MaGate)
        .collect()
}

fn refusals() -> Vec<Refusal> {
    let mismatches = [
        Mismatch::NotChosen,
        Mismatch::NoExecutor,
        Mismatch::Label { key: "k".into(), needs: "n".into(), has: Some("h".into()) },
        Mismatch::Cores { needs: 2, has: 1 },
        Mismatch::Memory { needs: Size(2), has: Size(1) },
        Mismatch::Disk { needs: Size(2), has: Size(1) },
        Mismatch::Gpus { needs: 2, has: 1 },
        Mismatch::Time { needs: Span::from_millis(2), has: Span::from_millis(1) },
        Mismatch::Network,
        Mismatch::Closed(ClosedReason::Drained),
        Mismatch::Closed(ClosedReason::Upgrading),
        Mismatch::Feature { kind: "k".into(), word: "w".into() },
        Mismatch::NoContainers,
        Mismatch::Image(parse("i")),
        Mismatch::NoMpi,
        Mismatch::Machines(MACHINES),
        Mismatch::App("a".into()),
        Mismatch::Requirement("r".into()),
        Mismatch::Extension("x".into()),
    ];
    mismatches
        .map(Refusal::Unsuitable)
        .into_iter()
        .chain([
            Refusal::Unconfined,
            Refusal::Full,
            Refusal::Lapsed,
            Refusal::Unwelcome,
            Refusal::Batch("b".into()),
            Refusal::OverCap(2),
            Refusal::Spanning,
            Refusal::Network,
            Refusal::Script("s".into()),
            Refusal::NotLending(NotLending::OutsideHours),
            Refusal::JobEvicted,
        ])
        .collect()
}

fn progresses() -> Vec<Progress> {
    let endings = [
        Ending::Signalled(9),
        Ending::TimedOut(Span::from_millis(1)),
        Ending::NotFound("t".into()),
        Ending::NotRunnable("t".into()),
        Ending::BadOutput("t".into()),
        Ending::Cancelled,
        Ending::SiteFault("t".into()),
        Ending::StartFault("t".into()),
        Ending::OverLimit(Limit::Memory(Size(1))),
        Ending::OverLimit(Limit::Processes(2)),
        Ending::OverLimit(Limit::Output(Size(3))),
        Ending::OverLimit(Limit::SharedMemory(Size(4))),
        Ending::OverLimit(Limit::Disk(Size(5))),
        Ending::OverLimit(Limit::FreeSpace(Size(6))),
        Ending::Evicted(Eviction::NotLending(NotLending::Evicted)),
        Ending::Evicted(Eviction::Preempted),
        Ending::Evicted(Eviction::Batch),
        Ending::Evicted(Eviction::TimeLimit(Span::from_millis(7))),
        Ending::Evicted(Eviction::Killed { signal: 9, after: Span::from_millis(8) }),
    ];
    let checkpoint = Checkpoint {
        files: TREE,
        ran: Span::from_millis(1),
        logs: [vec![2].into(), vec![3].into()],
    };
    let mut attached = Attached::default();
    attached.add(vec![9]);
    let full = Outcome {
        ending: Ending::Exited(3),
        usage: Usage {
            started: Some(Timestamp(4)),
            wall: Span::from_millis(5),
            cpu: Span::from_millis(6),
            peak_memory: Size(7),
        },
        stdout: Content::Inline(vec![8]),
        stderr: Content::Stored(BLOB),
        outputs: entries(),
        attached,
        checkpoint: Some(checkpoint.clone().into()),
        left_out: Some("l".into()),
        unknown: Default::default(),
    };
    let finished = endings
        .map(Outcome::bare)
        .into_iter()
        .chain([full])
        .map(|outcome| Progress::Finished(outcome.into()));
    finished
        .chain([
            Progress::Started,
            Progress::Returned { fault: Some("t".into()) },
            Progress::Saved(checkpoint.into()),
        ])
        .collect()
}

pub(crate) fn reports() -> Vec<Message> {
    let agreement = key(1).sign(Agreement {
        id: AGREEMENT,
        site: site(1),
        home: site(2),
        queue: QUEUE,
        needs: needs(),
        start_by: Span::from_millis(1),
        wall_time: Some(Span::from_millis(2)),
        retention: Span::from_millis(3),
    });
    let others = [
        Report::Accept {
            agreement,
            granted: 4,
            credit: 5,
            load: advert().load,
            as_of: QUEUE.0,
            class: Some(Class { rank: 6, of: 7 }),
            soon: 8,
        },
        Report::Credit { queue: QUEUE, agreement: AGREEMENT, credit: 7 },
        Report::Refer { queue: QUEUE, idle: advert() },
        Report::Decline { queue: QUEUE, reason: Refusal::Full, hints: vec![advert()] },
    ];
    let declines = refusals().into_iter().map(|reason| Report::Decline {
        queue: QUEUE,
        reason,
        hints: Vec::new(),
    });
    let attempts = progresses().into_iter().map(|progress| Report::Attempt {
        job: JOB,
        attempt: ATTEMPT,
        progress,
    });
    others
        .into_iter()
        .chain(declines)
        .chain(attempts)
        .map(|report| Message::MaGate(MaGateMessage::Report(report)))
        .collect()
}

pub(crate) fn nest_messages() -> Vec<Message> {
    let tags = |seed: u8| vec![HomeTag([seed; 5])];
    let seek = |query, movement| {
        NestPayload::Seek(
            Seeker {
                origin: site(2),
                reply_to: advert(),
                query,
                except: tags(1),
                movement,
                hops: 2,
            }
            .into(),
        )
    };
    let nest_messages = [
        NestPayload::Probe { knows: Some(tags(3)) },
        NestPayload::News { sites: vec![advert()], knows: Some(tags(4)) },
        NestPayload::Suspect(site(2)),
        NestPayload::Link { bridge: true },
        NestPayload::Linked,
        NestPayload::Unlink,
        NestPayload::Introduce { site: advert(), hops: 5 },
        NestPayload::Leave { successor: Some(advert()) },
        NestPayload::Ant { trail: vec![Footprint { advert: advert(), links: tags(6) }], hops: 7 },
        seek(Query::Capable(needs()), Movement::Walk { visited: tags(8) }),
        seek(Query::Free(needs()), Movement::Flood { id: 9 }),
        seek(Query::Site(JOB.home), Movement::Flood { id: 9 }),
        seek(Query::KeeperFor(JOB.home), Movement::Flood { id: 10 }),
        NestPayload::Found { origin: site(2), sites: vec![advert()] },
    ];
    (nest_messages.into_iter().chain(ant_messages()))
        .map(|payload| Message::Nest(NestMessage { sender: advert(), links: tags(10), payload }))
        .collect()
}

fn ant_messages() -> impl Iterator<Item = NestPayload> {
    use scripted::{MishapKind, *};
    let budget = Budget { hops: 1, operations: 2, report_bytes: 3 };
    let release = key(1).sign(Release {
        signer: founder(),
        stamp: AGREEMENT.0,
        source: "s".into(),
        arguments: [("k".into(), "v".into())].into(),
        budget,
        lifetime: Span::from_millis(4),
    });
    let state = ScriptValue { json: "j".into(), sites: vec![advert()] };
    let mishap = |fate| Mishap { fate, reason: "r".into(), site: parse("m"), ants: 9 };
    let results = AntResults {
        visits: 8,
        reports: vec![Observation { site: parse("o"), json: "j".into() }],
        mishaps: [MishapKind::Lost, MishapKind::Refused, MishapKind::Stopped].map(mishap).into(),
    };
    let words = [
        AntPayload::Arrive(Arrival {
            release,
            state,
            depth: 5,
            budget,
            time_left: Span::from_millis(6),
        }),
        AntPayload::Resume(budget),
        AntPayload::Ask,
        AntPayload::Busy,
        AntPayload::Refused("r".into()),
        AntPayload::Back(Return { unspent: budget, waiting: 7, results }),
    ];
    let shortages = [Shortage::Hops, Shortage::Operations, Shortage::Reports, Shortage::Lifetime];
    (words.into_iter().chain(shortages.map(AntPayload::Recall)))
        .map(|payload| NestPayload::Scripted(AntMessage { ant: QUEUE.0, turn: 12, payload }.into()))
}

pub(crate) fn hellos() -> Vec<Hello> {
    let credentials = founder().admit(&key(1), site(2), parse("b"), false);
    vec![Hello {
        credentials,
        router: true,
        revocations: Hash([3; 32]),
        unknown: Default::default(),
    }]
}

fn revocation() -> Signed<Revocation> {
    let (spared, upheld) = ([site(2)].into(), [Hash([3; 32])].into());
    key(0).sign(Revocation { credentials: founder(), spared, upheld, by: key(0).public() })
}

pub(crate) fn hello_answers() -> Vec<HelloAnswer> {
    hellos().into_iter().map(Ok).chain([Err(revocation())]).collect()
}

pub(crate) fn control_frames() -> Vec<ControlFrame> {
    let message = Message::MaGate(MaGateMessage::Inquiry(JOB));
    vec![
        ControlFrame::Goodbye,
        ControlFrame::Message(message),
        ControlFrame::Revocation(revocation()),
    ]
}

pub(crate) fn probe_requests() -> Vec<ProbeRequest> {
    vec![ProbeRequest { advert: advert() }]
}

pub(crate) fn probe_answers() -> Vec<ProbeAnswer> {
    vec![ProbeAnswer::Dialling(Timestamp(2)), ProbeAnswer::TooOften]
}

pub(crate) fn join_requests() -> Vec<JoinRequest> {
    vec![JoinRequest { voucher: Voucher([1; 16]), name: parse("b") }]
}

pub(crate) fn join_answers() -> Vec<JoinAnswer> {
    let refusals =
        [JoinRefusal::Unknown, JoinRefusal::Expired, JoinRefusal::UsedUp, JoinRefusal::NameTaken];
    refusals.map(Err).into_iter().chain([Ok((founder(), Some(membership())))]).collect()
}

pub(crate) fn pulls() -> Vec<Pull> {
    let log = |stream| Source::Log { attempt: AttemptId { job: JOB, attempt: ATTEMPT }, stream };
    let sources = [Source::file(JOB, BLOB), log(Stream::Stdout), log(Stream::Stderr)];
    let avoid = vec![site(2)];
    let asks = [
        Ask::Bytes,
        Ask::BytesOrReferral { avoid },
        Ask::Permitted(permit()),
        Ask::Proof(BLOB.hash),
    ];
    let pull = |(source, ask)| Pull { source, offset: 2, ask };
    sources.into_iter().cycle().zip(asks).map(pull).collect()
}

fn permit() -> Signed<Permit> {
    key(1).sign(Permit { home: site(1), site: site(2), blob: BLOB })
}

pub(crate) fn pull_answers() -> Vec<PullAnswer> {
    let referral = Referral { advert: advert(), permit: permit(), may_wait: true };
    vec![
        PullAnswer::Follows(3),
        PullAnswer::Refused,
        PullAnswer::Elsewhere(referral.into()),
        PullAnswer::Coming,
        PullAnswer::Proof(BLOB.hash),
    ]
}

pub(crate) fn invites() -> Vec<Invite> {
    let (addresses, others) = (vec![parse("h:1")], vec![parse("o:2")]);
    vec![Invite {
        community: key(0).public(),
        inviter: site(1),
        addresses,
        others,
        voucher: Voucher([3; 16]),
    }]
}

pub(crate) fn warrants() -> Vec<Signed<Warrant>> {
    [Right::Read, Right::Cancel, Right::Retry, Right::Update, Right::Delete, Right::Enter]
        .map(|right| key(3).sign(Warrant { job: JOB, bearer: site(1), right }))
        .into()
}
