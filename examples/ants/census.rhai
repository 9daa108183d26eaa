// Counts the community's cores and GPUs, and how many of them are free.
//
//     smartgrid ant release census.rhai

fn visit(state) {
    // Clones reach most sites by several ways, and only the first counts.
    if visits() > 1 {
        return;
    }
    let site = here();
    report(#{
        cores: site.cores,
        free_cores: site.free_cores,
        gpus: site.gpus,
        free_gpus: site.free_gpus,
    });
    for next in neighbours() {
        if next.id != state.get("from") {
            clone(next, #{ from: site.id });
        }
    }
}

// Runs at home, once for each report. The sum starts as ().
fn total(sum, report) {
    let sum = sum ?? #{};
    report.sites = 1;
    for key in report.keys() {
        sum[key] = (sum.get(key) ?? 0) + report[key];
    }
    sum
}
