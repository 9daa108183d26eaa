//! A lab's ordinary sweep, from its sample sheet to its compressed results, through Slurm.

use super::beside;
use super::suite::unpacked;
use crate::cluster::{self, jobs_in};
use crate::harness::eventually;

const JOB: &str = r#"
for_each.row = { csv = "samples.tsv" }
inputs = ["{{file}}"]
command = ["bash", "-c", "tee >(gzip -9 > $0.gz) < $1 | wc -l", "{{sample}}", "{{file}}"]
outputs = ["{{sample}}.gz"]
"#;

#[test]
#[ignore = "needs root and Slurm"]
fn a_sheet_runs_through_another_site_s_slurm_twice_and_its_archives_come_home_whole() {
    beside(&["slurm"], || {
        let lab = cluster::lab();
        let home = lab.found("laptop", &["--cores", "0"]);
        let mut site = cluster::site(&lab, "cluster", "slurm", &["--join", &home.invite(&[])]);
        site.start();
        home.until_it_sees(2);

        let samples = ["liver", "kidney", "brain"];
        let reads =
            |sample| String::from_iter((0..200_000).map(|read| format!("{sample} {read}\n")));
        let mut sheet =
            "# Run 42, second lane\n# exported by the core facility\nsample\tfile\n".to_owned();
        for sample in samples {
            let file = lab.path("home").join(format!("{sample}.txt"));
            std::fs::write(&file, reads(sample)).unwrap();
            sheet += &format!("{sample}\t{}\n", file.display());
        }
        lab.write("samples.tsv", sheet);
        lab.write("pack.toml", JOB);

        for results in ["first", "second"] {
            let job = home.submit(&["pack.toml"]);
            home.wait(&job);
            assert_eq!(home.sites_of(&job), ["cluster"; 3]);
            home.run(&["fetch", &job, "--to", results]).ok();
            for sample in samples {
                assert!(
                    unpacked(&lab, results, &format!("{sample}.gz")) == reads(sample),
                    "{sample}"
                );
            }
            // The next run needs new batch jobs, while Slurm still lists these.
            eventually("the cluster is left alone", || jobs_in("slurm") == 0);
        }
        site.run(&["doctor"]).prints(&["slurm, with its spool"]);
    });
}
