//! Scripts for `sbatch`. The end-to-end tests hold the reader against real Slurm.

use smartgrid_formats::{Draft, Format, convert, sbatch};
use smartgrid_proto::{Size, Span};

use crate::{Beside, accepted, action, refused, warned, words};

fn script(directives: &str) -> String {
    format!("#!/bin/bash\n#SBATCH {directives}\ntrue\n")
}

fn read(directives: &str) -> Draft {
    accepted(script(directives))
}

#[test]
fn cores_memory_and_gpus_add_up_over_tasks() {
    for (directives, cores, mebibytes, gpus) in [
        ("-n 4 -c 2 --mem-per-cpu=1G", 8, 8192, 0),
        ("--ntasks-per-node=3 --mem 1500", 3, 1500, 0),
        ("-n 8 -O --mem=1025K", 1, 2, 0),
        ("--gres=gpu:a100:2,tmp:9G --cpus-per-gpu=3 --mem-per-gpu=1gb", 6, 2048, 2),
        ("--gres gpu", 1, 0, 1),
        ("-n2 --gpus-per-task=2", 2, 0, 4),
        ("-G v100:2 --ntasks-per-gpu 2 --mem=0", 4, 0, 2),
    ] {
        let needs = action(&read(directives)).needs;
        assert_eq!(
            (needs.cores, needs.memory, needs.gpus),
            (cores, Size(mebibytes << 20), gpus),
            "{directives}"
        );
    }
    assert_eq!(action(&read("-t 1:01")).needs.time, Some(Span::from_secs(120)));
}

#[test]
fn a_script_as_editors_save_it_is_the_same_job_and_converts() {
    let clean = "#!/bin/bash\n#SBATCH -a 0-8:2%2 -J '{{x}}' -o %x.log\necho {{y}}\n";
    let (toml, draft) = convert(clean.as_bytes(), &Beside).unwrap();
    assert_eq!((draft.format, draft.job.steps[0].max_running), (Format::Sbatch, Some(2)));
    assert_eq!(draft.sent[0].texts[sbatch::SCRIPT], clean);
    let login = clean.replace("bash", "bash -l");
    for saved in [toml, clean.replace('\n', "\r\n"), format!("\u{feff}\n{clean}"), login] {
        let again = accepted(saved);
        assert_eq!((&again.job, &again.sent), (&draft.job, &draft.sent));
    }
}

#[test]
fn what_has_no_effect_is_named() {
    let draft = read("-p gpu --account=x --qos y --mail-type=END -p cpu --gres=gpu:a100:1");
    warned(&draft, "one cluster: --account, --mail-type, --partition, --qos, the type of GPU");
    warned(&read("-o /scratch/ada/%j.log"), "the log is %j.log");
    for (line, says) in [
        ("module purge && module load gcc", "--conda"),
        ("conda activate lab", "--conda"),
        ("cd \"${SCRATCH}/run\"", "nothing comes home from there"),
        ("sbatch next.sh", "no Slurm to ask"),
        ("#SBATCH --mem=1G", "after the first command"),
    ] {
        let draft = accepted(script("-n 1") + line);
        warned(&draft, says);
        warned(&draft, "job:4:1");
    }
    let quiet =
        accepted(script("-n 1\n##SBATCH -N 9\n# SBATCH -N 9") + "# module load x\n/usr/bin/env");
    assert_eq!(words(&quiet.warnings) + &words(&quiet.unsupported), "");
}

#[test]
fn what_would_change_the_meaning_is_refused_with_its_line() {
    for (directives, says) in [
        ("--nodes=2", "2 nodes"),
        ("-n 8 --ntasks-per-node=4", "2 nodes"),
        ("-d afterok:17", "--after JOB"),
        ("--signal=B:USR1@60", "--checkpoint"),
        ("--chdir=/scratch/x", "below the directory"),
        ("--export=ALL,TOKEN", "--env TOKEN"),
    ] {
        let found = words(&read(directives).unsupported);
        assert!(found.starts_with("job:2:") && found.contains(says), "{found}");
    }
}

#[test]
fn a_mistake_is_pointed_at() {
    for (directives, says) in [
        ("--memory=4G", "job:2:9: sbatch has no option --memory"),
        ("--cpu-per-task=2", "did you mean --cpus-per-task?"),
        ("--mem=1.5G", "such as 1500M"),
        ("--time=2h", "DAYS-HOURS"),
        ("--cpus-per-task=$N", "a whole number"),
        ("--mail=x", "could be --mail-type or --mail-user"),
        ("–-mem=1G", "typographic dash"),
        ("-J my job", "job:2:15: `job` is no option"),
        ("-J 'x", "never closed"),
        ("--mem", "needs a value"),
    ] {
        refused(script(directives), says);
    }
}

#[test]
fn no_directives_make_the_reader_panic() {
    let pieces = [
        " ",
        " ",
        "-n",
        "-c",
        "-a",
        "-t",
        "-G",
        "-J",
        "-o",
        "--mem-per-cpu=",
        "--gres=gpu:",
        "--",
        "--ntasks-per-gpu=",
        "--export=",
        "4294967295",
        "0",
        "1",
        "T",
        "-",
        ":",
        ",",
        "%",
        "é",
        "'",
        "\\",
        "#",
        "=",
        "\n#SBATCH ",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let attempts = (0..5000).map(|_| {
        let line = String::from_iter((0..random.u8(1..7)).flat_map(|_| random.choice(pieces)));
        crate::read_job(script(&line).as_bytes())
    });
    assert!(attempts.filter(Result::is_ok).count() > 100);
}
