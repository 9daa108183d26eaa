// Asks this site first, and then the others by their label `price`, the cheapest first.
//
//     [selection]
//     script = "cheapest.rhai"

// What a site without the label is taken to cost.
const USUAL_PRICE = 1;

fn rank(site, task, learned) {
    if learned.home {
        return 0;
    }
    // A site that fails half of its tasks costs twice as much.
    let price = site.labels.get("price").to_number() ?? USUAL_PRICE;
    -price / max(learned.fitness, 0.01)
}
