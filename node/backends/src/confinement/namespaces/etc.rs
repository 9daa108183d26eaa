//! The files of `/etc` that a task sees in place of the host's.

use std::fs;
use std::net::IpAddr;
use std::path::Path;

use crate::account::Account;
use crate::confinement::Policy;
use crate::confinement::network::Reach;
use crate::scratch::SlotDir;

/// The kernel drops a mount when the host renames another file over the one beneath it. Behind a
/// gateway the host's file names servers that are out of reach, so `/etc` is mounted around it.
pub(super) fn left_out(policy: &Policy) -> Option<&'static Path> {
    policy.has_gateway().then_some(Path::new("/etc/resolv.conf"))
}

/// Each one's name and content.
pub(super) type Files = Vec<(&'static str, String)>;

pub(super) fn files(policy: &Policy, reach: &Reach) -> Files {
    let host_s = |name: &str| {
        String::from_utf8_lossy(&fs::read(format!("/etc/{name}")).unwrap_or_default()).into_owned()
    };
    // A task cannot ask the directory service that may list its user. The first match counts.
    let (Account { uid, gid, .. }, name) = (&policy.account, &policy.user_name);
    let home = SlotDir::inside().home();
    let user = format!("{name}:x:{uid}:{gid}::{}:/bin/sh\n", home.display());
    let mut files = vec![("passwd", user + &host_s("passwd"))];
    let groups = host_s("group");
    if !groups.lines().any(|line| line.split(':').nth(2) == Some(&gid.to_string())) {
        files.push(("group", format!("{name}:x:{gid}:\n{groups}")));
    }
    // The host's is often a link into `/run`.
    let resolver = host_s("resolv.conf");
    if policy.has_own_network() {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        files.push(("hosts", with_host_on_loopback(&host_s("hosts"), &host)));
        files.push(("resolv.conf", reach.resolver_behind_gateway(&resolver)));
    } else {
        files.push(("resolv.conf", resolver));
    }
    files
}

/// Programs find their own processes by the host's name, whose usual address is not the task's.
fn with_host_on_loopback(hosts: &str, host: &str) -> String {
    let leads_away = |line: &&str| {
        let mut words = line.split_whitespace();
        let address = words.next().and_then(|it| it.parse::<IpAddr>().ok());
        address.is_some_and(|it| !it.is_loopback()) && words.any(|name| name == host)
    };
    let kept =
        String::from_iter(hosts.lines().filter(|it| !leads_away(it)).flat_map(|it| [it, "\n"]));
    let is_listed = |name| {
        kept.lines()
            .any(|line| line.split_whitespace().any(|it| it == name) && !line.starts_with('#'))
    };
    let missing = ["localhost", host].into_iter().filter(|name| !is_listed(*name));
    let added = String::from_iter(missing.map(|name| format!("127.0.0.1 {name}\n")));
    kept + &added
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_s_name_leads_to_loopback_and_other_names_stay() {
        let hosts = "127.0.0.1 localhost\n10.0.0.7 n7.lab n7\n10.0.0.8 n8";
        assert_eq!(
            with_host_on_loopback(hosts, "n7"),
            "127.0.0.1 localhost\n10.0.0.8 n8\n127.0.0.1 n7\n"
        );
        let debian = "127.0.0.1 localhost\n127.0.1.1 n7\n";
        assert_eq!(with_host_on_loopback(debian, "n7"), debian);
    }
}
