//! A workflow as a tree. Its constructors fold bookkeeping into the tasks next to it.

use smartgrid_proto::Axis;

use super::shell::Code;

/// Blocks that run one after another.
#[derive(Default)]
pub(super) struct Sequence(pub(super) Vec<Named>);

/// A block with the name of its activity. Bookkeeping has no name.
pub(super) struct Named {
    pub(super) name: String,
    pub(super) block: Block,
}

/// Each receives the workflow's state, and yields it.
pub(super) enum Block {
    /// Bookkeeping, which costs a task only if no neighbouring task can take it in.
    Code(Code),
    /// An activity's command.
    Task(Code),
    /// A subflow or a block activity.
    Group(Sequence),
    /// An exclusive choice.
    If { test: Code, then: Sequence, otherwise: Sequence },
    /// A loop that tests before each round.
    While { test: Code, body: Sequence, max_rounds: u32 },
    /// A loop with a fixed number of rounds.
    For { rounds: u32, body: Sequence },
    /// Parallel branches, and the code that merges their states.
    Fork { branches: Vec<Sequence>, merge: Code },
    /// It yields a state for each point, so a merging task must follow.
    Farm { points: Axis, body: Sequence },
}

impl From<Code> for Sequence {
    fn from(code: Code) -> Self {
        if code.text.is_empty() { Self::default() } else { Block::Code(code).named("") }
    }
}

impl Sequence {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The name of the first activity in it.
    pub(super) fn name(&self) -> Option<&str> {
        self.0.iter().find(|it| !matches!(it.block, Block::Code(_))).map(|it| it.name.as_str())
    }

    pub(super) fn then(mut self, next: impl Into<Self>) -> Self {
        self.append(next);
        self
    }

    pub(super) fn append(&mut self, next: impl Into<Self>) {
        next.into().0.into_iter().for_each(|block| self.push(block));
    }

    /// One branch or the other. Between two pieces of bookkeeping, the shell chooses.
    pub(super) fn choice(name: &str, test: Code, then: Self, otherwise: Self) -> Self {
        if let (Some(then), Some(otherwise)) = (then.as_code(), otherwise.as_code()) {
            test.choose(then, otherwise).into()
        } else if then.is_empty() {
            Self::choice(name, test.negated(), otherwise, then)
        } else {
            Block::If { test, then, otherwise }.named(name)
        }
    }

    /// All at once, each on its own copy of the state.
    pub(super) fn parallel(name: &str, mut branches: Vec<Self>) -> Self {
        branches.retain(|branch| !branch.is_empty());
        if branches.len() < 2 {
            return branches.pop().unwrap_or_default();
        }
        let merge = Code::new("merge parts/*/workflow").labelled("join the branches");
        Block::Fork { branches, merge }.named(name)
    }

    /// Adds a command that does nothing if it is empty, since a loop's body cannot be.
    pub(super) fn or_nothing(self) -> Self {
        if self.is_empty() { Code::new(":").labelled("nothing").into() } else { self }
    }

    /// All of it, if it is no more than bookkeeping.
    pub(super) fn as_code(&self) -> Option<Code> {
        match &self.0[..] {
            [] => Some(Code::default()),
            [Named { block: Block::Code(code), .. }] => Some(code.clone()),
            _ => None,
        }
    }

    fn push(&mut self, mut next: Named) {
        let last = self.0.last_mut().map(|it| &mut it.block);
        if let Block::Code(code) = &mut next.block {
            if let Some(host) = last.and_then(|last| last.host(code, End::Last)) {
                return End::Last.attach(host, std::mem::take(code));
            }
        } else if let Some(Block::Code(code)) = last
            && let Some(host) = next.block.host(code, End::First)
        {
            End::First.attach(host, std::mem::take(code));
            self.0.pop();
        }
        self.0.push(next);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    First,
    Last,
}

impl End {
    fn attach(self, host: &mut Code, guest: Code) {
        let own = std::mem::take(host);
        let guest = if own.label.is_empty() { guest } else { guest.labelled("") };
        *host = if self == Self::First { guest.then(own) } else { own.then(guest) };
    }
}

impl Block {
    pub(super) fn named(self, name: &str) -> Sequence {
        Sequence(vec![Named { name: name.to_owned(), block: self }])
    }

    /// The code that runs exactly once at this end of the block, if `guest` may join it.
    fn host(&mut self, guest: &Code, end: End) -> Option<&mut Code> {
        match self {
            Self::Code(code) => Some(code),
            // Its needs might not be those of the activity.
            _ if !guest.settings.is_empty() => None,
            Self::Task(code) => Some(code),
            Self::Fork { merge, .. } if end == End::Last => Some(merge),
            Self::Group(body) => match end {
                End::First => body.0.first_mut()?.block.host(guest, end),
                End::Last => body.0.last_mut()?.block.host(guest, end),
            },
            _ => None,
        }
    }
}
