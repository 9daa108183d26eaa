//! The attributes of one job.

use smartgrid_proto::Needs;

use super::{echo, tasks, unsupported};
use crate::{accepted, action, command, inputs, refused, warned};

fn needs(attributes: &str) -> Needs {
    action(&echo(attributes)).needs
}

#[test]
fn arguments_are_split_as_a_shell_would() {
    let draft = echo(
        r#"Environment = {"A=x y", "B=$A/${A}", "LIBS=lib:$LIBS"};
        Arguments = "\"a b\" '$A' $A \"$B\" '' c\\ d e\\\&f {{g}} $LIBS";"#,
    );
    let expected = ["a b", "$A", "x", "y", "x y/x y", "", "c d", "e&f", "{{g}}", "lib:"];
    assert_eq!(tasks(&draft)[0].arguments, expected);
    assert!(draft.warnings.is_empty() && draft.unsupported.is_empty());
    refused("Executable = a;\nArguments = \"'b\";", "job:2:13: a quote");
}

#[test]
fn what_needs_a_shell_at_the_site_is_shown_but_not_submitted() {
    let draft = echo(r#"Arguments = "$TOKEN > out";"#);
    assert_eq!(command(&draft), ["/bin/echo", "$TOKEN", ">", "out"]);
    unsupported(&draft, "no site sets $TOKEN");
    unsupported(&draft, "`>` in Arguments needs a shell");
    warned(&echo(r#"Environment = "A=$HOME/a";"#), "$HOME is read as `.`");
}

#[test]
fn a_sandbox_is_flat() {
    let draft = accepted(
        r#"Executable = "bin/test"; StdInput = "in/a.txt";
        InputSandbox = {"bin/test", "in/*.txt", "file:///srv/c", "https://example.org/d?e=1"};"#,
    );
    assert_eq!(command(&draft), ["./test"]);
    assert_eq!(action(&draft).stdin.unwrap().as_str(), "a.txt");
    let expected = [
        "in/a.txt -> a.txt",
        "in/b.txt -> b.txt",
        "/srv/c -> c",
        "https://example.org/d?e=1 -> d",
        "bin/test -> test",
    ];
    assert_eq!(inputs(&draft), expected);
    refused("Executable = a; InputSandbox = {a/x, b/x};", "a/x and b/x would both land at x");
}

#[test]
fn a_base_uri_holds_for_relative_paths() {
    let draft = echo(r#"InputSandboxBaseURI = "http://example.org/"; InputSandbox = {a, /b};"#);
    assert_eq!(inputs(&draft), ["http://example.org/a -> a", "/b -> b"]);
}

#[test]
fn what_cannot_be_honoured_is_named() {
    for (attributes, expected) in [
        (r#"InputSandbox = "gsiftp://example.org/a";"#, "job:2:16: gsiftp: sources"),
        (r#"InputSandbox = "LFN:/vo/a";"#, "lfn: sources"),
        (r#"InputSandbox = "*.dat";"#, "no file matches *.dat"),
        (r#"OutputSandboxBaseDestURI = "srm://example.org";"#, "srm: destinations"),
        (r#"InputData = {"lfn:/a"};"#, "InputData is not supported"),
        ("Requirements = anyMatch(other.storage.CloseSEs, true);", "gangmatching"),
        ("Rank = speed(1);", "unknown function speed"),
        (r#"Requirements = RegExp("(?!a)", other.os);"#, "the pattern (?!a)"),
        (r#"JobType = "Interactive";"#, "Interactive jobs"),
        ("WholeNodes = true;", "WholeNodes"),
        ("HostNumber = 2;", "only an MPI job"),
    ] {
        unsupported(&echo(attributes), expected);
    }
    let harmless = echo(r#"InputData = ""; OutputSandboxBaseDestURI = "gsiftp://localhost";"#);
    assert!(harmless.unsupported.is_empty() && harmless.warnings.is_empty());
}

#[test]
fn a_slip_or_a_misplaced_restriction_is_not_ignored() {
    unsupported(&echo("StdOuput = a;"), "did you mean `StdOutput`?");
    unsupported(&echo("Requirement = false;"), "did you mean `Requirements`?");
    let collection = r#"[Type = "collection"; BannedSites = {"a"}; Nodes = {[Executable = "ls"]}]"#;
    unsupported(&accepted(collection), "BannedSites has no effect here");
}

#[test]
fn what_is_ignored_earns_a_warning() {
    warned(&echo("MyProxyServ = a;"), "did you mean `MyProxyServer`?");
    warned(&echo(r#"Arguments = "_PARAM_";"#), "there are no Parameters");
    warned(&echo(r#"Arguments = "d?.txt";"#), "`?` in Arguments stays as it is");
    warned(&echo("MyProxyServer = a;"), "job:2:1: MyProxyServer is ignored");
    warned(&echo("ParameterStep = 2;"), "ParameterStep has no effect here");
    warned(&echo("Arguments = a; arguments = b;"), "a later Arguments replaces");
    warned(&echo("Parameters = [a = 1];"), "Parameters has no effect");
    warned(&echo("Rank = other.GlueCEStateFreeCPU;"), "did you mean `GlueCEStateFreeCPUs`?");
}

#[test]
fn the_jobs_own_attributes_are_written_into_its_expressions() {
    let draft = echo(
        r#"CpuNumber = 2; Least = 512 * self.CpuNumber + 1; Systems = {"linux"};
        Requirements = other.GlueHostMainMemoryRAMSize > 2 * Least && Member(other.os, Systems);
        Rank = -other.GlueCEStateRunningJobs / CpuNumber;"#,
    );
    let Needs { requirements, rank, .. } = action(&draft).needs;
    assert_eq!(
        requirements.unwrap().as_str(),
        r#"other.GlueHostMainMemoryRAMSize > 2 * (512 * 2 + 1) && Member(other.os, {"linux"})"#
    );
    assert_eq!(rank.unwrap().as_str(), "-other.GlueCEStateRunningJobs / 2");
    assert!(draft.warnings.is_empty());
    refused("Executable = a; Rank = b + 1; b = Rank + 1;", "leads to itself");
}

#[test]
fn a_job_that_requires_outbound_connectivity_gets_the_network() {
    assert!(needs("Requirements = true && other.GlueHostNetworkAdapterOutboundIP;").network);
    assert!(!needs("Requirements = other.GlueHostNetworkAdapterOutboundIP == false;").network);
}

#[test]
fn only_an_mpi_job_is_started_as_processes() {
    let shape = |attributes| {
        let Needs { cores, processes, machines, .. } = needs(attributes);
        (cores, processes, machines)
    };
    assert_eq!(shape("CpuNumber = \"8\";"), (8, None, None));
    assert_eq!(shape("JobType = MPICH; NodeNumber = 8;"), (8, Some(8), None));
    assert_eq!(shape("JobType = MPICH; CpuNumber = 8; SMPGranularity = 3;"), (8, Some(8), Some(2)));
    assert_eq!(shape("JobType = MPI; HostNumber = 3; SMPGranularity = 2;"), (6, Some(6), Some(3)));
    refused("Executable = a; CpuNumber = 0;", "job:1:29: CpuNumber must be a whole number above 0");
}

#[test]
fn diracs_lists_become_needs() {
    let needs = needs(r#"Site = "a, b"; BannedSites = {c}; Tags = {"4Processors", GPU};"#);
    assert_eq!(Vec::from_iter(needs.sites), ["a", "b"]);
    assert_eq!(needs.requirements.unwrap().as_str(), r#"other.GlueSiteName != "c""#);
    assert_eq!((needs.cores, needs.gpus), (4, 1));
    assert_eq!(self::needs("Site = ANY;"), Needs::default());
}

#[test]
fn diracs_tags_ask_for_resources_in_any_case() {
    let needs = needs(r#"Tags = {"gpu", "4gb"}; Tag = "multiprocessor";"#);
    assert_eq!((needs.gpus, needs.cores, needs.memory.to_string()), (1, 2, "4G".into()));
    assert_eq!(needs.requirements, None);
    unsupported(&echo("Tags = {WholeNode};"), "WholeNode is not supported");
}
