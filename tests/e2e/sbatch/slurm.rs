//! The same scripts, under real Slurm and as job files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use smartgrid_proto::{Size, Span};

use crate::backends::beside;
use crate::cluster::{self, admin};
use crate::harness::Lab;

/// Each is valid, or a mistake, for both. The cluster has 2 cores and 4000M.
const DIRECTIVES: [&str; 34] = [
    "-t 90",
    "-t1:01",
    "--time=1:02:03",
    "--time 2-3",
    "--time=2-3:4",
    "--time=0-0:0:61",
    "--time=100:00:00 # long",
    "--time=0",
    "--time=UNLIMITED",
    "--time=2h",
    "--time=1:2:3:4",
    "--mem=1500",
    "--mem=2gb",
    "--mem=1025k",
    "--mem=1.5G",
    "--mem-per-cpu=300M -c2",
    "--mem-per-c=1G --ntasks-per-n=2",
    "--me=1G",
    "-n 2 -n 1 --cpus-per-task 2",
    "--nodes=1-4 --ntasks=2",
    "-Qn2",
    "-c\n#SBATCH 2",
    "-n 0",
    "-J 'a \"b\" #c'",
    "--job-name=a\\ b#c",
    "-J a b",
    "-J \"a",
    "--job-name = a",
    "--array=1-9:4,20%2",
    "-a 3,1,2",
    "--array=5-1",
    "--no-such",
    "-n 2\n #SBATCH -n 1\n##SBATCH -n 1\n# SBATCH -n 1\n\n#SBATCH\t-t 7\ntrue\n#SBATCH -t 8",
    "--exclusive 1",
];

/// What Slurm makes of a script, unless it refuses it.
fn by_slurm(script: &Path) -> Option<Value> {
    let said = admin(&format!(
        "id=$(sbatch --parsable --hold {script:?}) || exit 0; scontrol -o show job $id; squeue -hr -j $id | wc -l; scancel $id"
    ));
    let (job, tasks) = said.trim().split_once('\n')?;
    let field = |name: &str| job.split(' ').find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
    let name = job.split_once("JobName=")?.1.split_once(" UserId=")?.0;
    let cores: u64 = field("NumCPUs")?.parse().unwrap();
    let size = |text: &str| text.parse::<Size>().unwrap().0;
    let each =
        field("MinMemoryCPU").filter(|default| *default != "500M").map(|it| size(it) * cores);
    let memory = Size(each.or(field("MinMemoryNode").map(size)).unwrap_or(0));
    let time = field("TimeLimit")?.parse::<Span>().ok();
    Some(json!([name, tasks.trim().parse::<u64>().unwrap(), cores, memory, time]))
}

#[test]
#[ignore = "needs root and Slurm"]
fn directives_are_read_as_real_sbatch_reads_them() {
    beside(&["slurm"], || {
        let lab = Lab::new();
        for directives in DIRECTIVES {
            let script = lab.write("job.sh", format!("#!/bin/sh\n#SBATCH {directives}\ntrue\n"));
            let checked = lab.run(&["check", "job.sh", "--json"]);
            let ours = (checked.code == Some(0)).then(|| {
                let job: Value = serde_json::from_str(&checked.ok()).unwrap();
                let needs = &job["needs"];
                json!([job["name"], job["tasks"], needs["cores"], needs["memory"], needs["time"]])
            });
            assert_eq!(ours, by_slurm(&script), "{directives}");
        }
    });
}

const SCRIPT: &str = r#"#!/bin/bash
#SBATCH -J same -a 2-6:4 -n 2 -c 1 --mem=100 --export=ALL,GIVEN=yes -i input
#SBATCH -o %x_%3a_%%_%n.out -e %x_%a.err
for name in JOB_NAME NTASKS NPROCS CPUS_PER_TASK CPUS_ON_NODE JOB_CPUS_PER_NODE TASKS_PER_NODE \
    MEM_PER_NODE JOB_NUM_NODES NNODES PROCID LOCALID NODEID ARRAY_TASK_{ID,COUNT,MIN,MAX,STEP}; do
    echo $name $(printenv SLURM_$name)
done
[ "$SLURM_SUBMIT_DIR" = "$PWD" -a "$SLURM_JOB_ID" -gt 0 -a "$SLURM_ARRAY_JOB_ID" -gt 0 ] && echo numbers
[ "$(scontrol show hostnames "$SLURM_JOB_NODELIST")" = "$SLURMD_NODENAME" ] && echo host
cat; echo "$GIVEN $1" >&2
srun sh -c 'echo $SLURM_PROCID $SLURM_NTASKS' </dev/null | sort > ranks.$SLURM_ARRAY_TASK_ID
"#;

#[test]
#[ignore = "needs root and Slurm"]
fn a_script_leaves_the_same_files_as_under_real_slurm() {
    beside(&["slurm"], || {
        let files_after = |run: &dyn Fn(&Lab)| {
            let lab = cluster::lab();
            lab.write("job.sh", SCRIPT);
            lab.write("input", "read\n");
            run(&lab);
            let files = fs::read_dir(lab.path("work")).unwrap().flatten();
            let files = files.map(|it| (it.file_name(), fs::read_to_string(it.path()).unwrap()));
            BTreeMap::from_iter(files.filter(|(name, _)| name != ".smartgrid-fetched.json"))
        };
        let theirs = files_after(&|lab| {
            admin(&format!("cd {:?} && sbatch --wait job.sh word", lab.path("work")));
        });
        let ours = files_after(&|lab| {
            let [home, _site] = &lab.community([0, 2]);
            home.submit(&["--wait", "job.sh", "word"]);
            home.run(&["fetch", "last", "--to", "."]).ok();
        });
        assert_eq!(theirs.len(), 8, "{theirs:#?}");
        assert_eq!(ours, theirs);
    });
}
