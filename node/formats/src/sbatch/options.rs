//! sbatch's options, which are read as `getopt_long` reads them.

use super::directives::Word;
use crate::{ReadError, Result, suggest};

/// Those of Slurm 24.11 and later. A `=` marks a value, and `?` one that may be left out.
const LONG: &str = "\
    account= acctg-freq= array= batch= bb= bbf= begin= chdir= cluster= cluster-constraint= \
    clusters= comment= consolidate-segments constraint= container= container-id= contiguous \
    core-spec= cores-per-socket= cpu-freq= cpus-per-gpu= cpus-per-task= deadline= delay-boot= \
    dependency= distribution= error= exclude= exclusive? export= export-file= extra= \
    extra-node-info= get-user-env? gid= gpu-bind= gpu-freq= gpus= gpus-per-node= gpus-per-socket= \
    gpus-per-task= gres= gres-flags= hint= hold ignore-pbs input= job-name= kill-on-invalid-dep= \
    licenses= mail-type= mail-user= mcs-label= mem= mem-bind= mem-per-cpu= mem-per-gpu= mincpus= \
    network= nice? no-kill? no-requeue nodefile= nodelist= nodes= ntasks= ntasks-per-core= \
    ntasks-per-gpu= ntasks-per-node= ntasks-per-socket= oom-kill-step? open-mode= output= \
    overcommit oversubscribe parsable partition= prefer= priority= profile= propagate? qos= quiet \
    reboot requeue? reservation= resv-ports? segment= signal= sockets-per-node= spread-job \
    spread-segments stepmgr switches= tasks-per-node= test-only thread-spec= threads-per-core= \
    time= time-min= tmp= tres-bind= tres-per-task= uid= use-min-nodes verbose wait \
    wait-all-nodes= wckey= wrap=";

/// Each is a letter, and then the long name that it stands for.
const SHORT: &str = "\
    Aaccount aarray Bextra-node-info bbegin Cconstraint ccpus-per-task Dchdir ddependency eerror \
    Fnodefile Ggpus Hhold iinput Jjob-name kno-kill Llicenses Mclusters mdistribution Nnodes \
    nntasks Oovercommit ooutput ppartition Qquiet qqos Score-spec soversubscribe ttime vverbose \
    Wwait wnodelist xexclude";

/// One option, under its long name.
pub(super) struct Directive {
    pub(super) offset: usize,
    pub(super) name: &'static str,
    /// Empty if it has none.
    pub(super) value: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Nothing,
    Value,
    /// A value, if that is in the same word.
    AttachedValue,
}

fn known() -> impl Iterator<Item = (&'static str, Takes)> {
    LONG.split(' ').map(|option| match option.split_at(option.len() - 1) {
        (name, "=") => (name, Takes::Value),
        (name, "?") => (name, Takes::AttachedValue),
        _ => (option, Takes::Nothing),
    })
}

/// A long option, by its name or by a start of that which no other has.
fn long(offset: usize, written: &str) -> Result<(&'static str, Takes)> {
    let candidates = Vec::from_iter(known().filter(|(name, _)| name.starts_with(written)));
    match (candidates.iter().find(|(name, _)| *name == written), &candidates[..]) {
        (Some(&option), _) | (None, &[option]) => Ok(option),
        (None, []) => {
            let meant = suggest(written, known().map(|(name, _)| name));
            let hint = meant.map_or("remove it, if it is your cluster's own".into(), |meant| {
                format!("did you mean --{meant}?")
            });
            Err(ReadError::new(offset, format!("sbatch has no option --{written}")).hint(hint))
        }
        (None, [(one, _), (other, _), ..]) => {
            Err(ReadError::new(offset, format!("--{written} could be --{one} or --{other}")))
        }
    }
}

fn short(offset: usize, letter: char) -> Result<(&'static str, Takes)> {
    let name = SHORT.split(' ').find_map(|option| option.strip_prefix(letter));
    let unknown = || ReadError::new(offset, format!("sbatch has no option -{letter}"));
    long(offset, name.ok_or_else(unknown)?)
}

pub(super) fn parse(words: Vec<Word>) -> Result<Vec<Directive>> {
    let (mut words, mut all) = (words.into_iter(), Vec::new());
    while let Some((offset, word)) = words.next() {
        let mut add = |(name, takes): (&'static str, Takes), attached: Option<&str>| {
            let value = match (takes, attached) {
                (Takes::Nothing, Some(_)) => Err(format!("--{name} takes no value")),
                (Takes::Value, None) => (words.next().map(|(_, value)| value))
                    .ok_or_else(|| format!("--{name} needs a value")),
                _ => Ok(attached.unwrap_or_default().to_owned()),
            };
            let value = value.map_err(|cause| ReadError::new(offset, cause))?;
            all.push(Directive { offset, name, value });
            Ok::<_, ReadError>(())
        };
        if let Some(option) = word.strip_prefix("--") {
            let (name, value) =
                option.split_once('=').map_or((option, None), |(name, it)| (name, Some(it)));
            add(long(offset, name)?, value)?;
        } else if let Some(letters) = word.strip_prefix('-').filter(|it| !it.is_empty()) {
            for (at, letter) in letters.char_indices() {
                let (option, rest) = (short(offset, letter)?, &letters[at + letter.len_utf8()..]);
                let takes_rest = option.1 != Takes::Nothing;
                add(option, Some(rest).filter(|it| takes_rest && !it.is_empty()))?;
                if takes_rest {
                    break;
                }
            }
        } else {
            return Err(stray(offset, &word));
        }
    }
    Ok(all)
}

fn stray(offset: usize, word: &str) -> ReadError {
    let hint = match word.to_lowercase().as_str() {
        "hetjob" | "packjob" | ":" => "a job cannot have several parts; submit each by itself",
        _ if word.starts_with(['–', '—', '−']) => "that is a typographic dash; type - or --",
        _ => "put a value with spaces in quotes, and a # before a remark",
    };
    ReadError::new(offset, format!("`{word}` is no option")).hint(hint)
}
