//! Commands that could do something else than their user meant.

use std::fs::File;

use crate::harness::{Lab, Ran};

#[test]
fn a_task_answers_to_its_index_and_to_its_name_and_a_mix_up_is_pointed_out() {
    let lab = Lab::new();
    let [home] = &lab.community([2]);
    lab.write(
        "flow.toml",
        "steps.first.command = ['echo', 'first']\n\
         steps.count = { after = 'first', array = '5-12', command = ['echo', 'count {{task}}'] }\n\
         steps.each = { after = 'count', for_each.x = ['a', 'b'], farm.command = ['echo', '{{x}}'] }",
    );
    let job = home.submit(&["--wait", "flow.toml"]);
    let logs = |task: &str| home.run(&["logs", &job, "--task", task]);
    for (task, printed) in
        [("count/7", "count 7\n"), ("3", "count 7\n"), ("first", "first\n"), ("each/1", "b\n")]
    {
        let ran = logs(task);
        assert_eq!((ran.stderr.clone(), ran.ok()), (String::new(), printed.into()));
    }
    logs("7").says(0, &["task 7 is count/11, and not count/7", "--task count/7"]);
    logs("12").refuses(2, &["no task with the index 12", "--task count/12"]);
    logs("count/4").refuses(2, &["no task count/4"]);
    logs("count").refuses(2, &["--step"]);
}

#[test]
fn a_batch_scripts_directives_are_never_ignored_in_silence() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    for (directive, variable) in [
        ("#SBATCH --array=1-5", "SLURM_ARRAY_TASK_ID"),
        ("#SBATCH -J x -a 1-5 # five", "SLURM_ARRAY_TASK_ID"),
        ("#PBS -J 1-5", "PBS_ARRAY_INDEX"),
        ("#$ -t 1-5", "SGE_TASK_ID"),
        ("#BSUB -J \"x[1-5]\"", "LSB_JOBINDEX"),
    ] {
        lab.write("job.sh", format!("#!/bin/sh\n\n{directive}\necho ${variable}\n"));
        let given = format!("{variable}={{{{task}}}}");
        for command in [
            &["./job.sh"][..],
            &["bash", "-euo", "pipefail", "job.sh"],
            &["env", "X=1", "timeout", "60", "./job.sh"],
        ] {
            home.run(&[&["submit", "--"], command].concat())
                .refuses(2, &["job.sh:3", directive, &given]);
        }
        let script = File::open(lab.path("work/job.sh")).unwrap();
        Ran::of(home.command(&["run", "--", "bash"]).stdin(script)).refuses(2, &[directive]);
        let ran = home.run(&["run", "--array", "1-2", "--env", &given, "--", "./job.sh"]);
        assert_eq!(ran.ok(), "1\n2\n");
    }
    assert_eq!(home.run(&["run", "--", "grep", "-c", "BSUB", "job.sh"]).ok(), "1\n");

    lab.write("job.sh", "#!/bin/sh\n#SBATCH --account=a --mem=4G\ntrue\n#SBATCH --array=1-2\n");
    home.run(&["run", "--", "./job.sh"]).says(0, &["no effect", "--mem=4G"]);
    lab.write("job.toml", "script = '''\n#SBATCH --array=1-2\ntrue'''");
    for command in ["submit", "check"] {
        home.run(&[command, "job.toml"]).refuses(2, &["asks for an array"]);
    }
}

#[test]
fn explain_promises_no_time_behind_tasks_of_unknown_length() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    home.submit(&["--", "sleep", "900"]);
    let waiting = home.submit(&["--", "true"]);
    let explained = home.run(&["explain", &waiting]).ok();
    assert!(explained.contains("is busy") && !explained.contains("in about"), "{explained}");
}
