// Finds the sites that have some software: as a feature, an application, or a label.
//
//     smartgrid ant release find-software.rhai name=python

const NAME = "python";

fn visit(state) {
    if visits() > 1 {
        return;
    }
    let site = here();
    let found = [];
    for word in site.software + site.labels.keys() {
        if found.len() < 10 && word.to_lower().contains(NAME.to_lower()) {
            found.push(word);
        }
    }
    if !found.is_empty() {
        report(#{ found: found, free_cores: site.free_cores });
    }
    for next in neighbours() {
        if next.id != state.get("from") {
            clone(next, #{ from: site.id });
        }
    }
}

fn total(sum, report) {
    #{ sites: (sum?.sites ?? 0) + 1 }
}
