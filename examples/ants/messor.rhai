// Balances load after Messor (Montresor, Meling and Babaoglu, 2002). An ant wanders until it finds
// a full site, then until it finds an idle one, and tells the MaGate of each about the other.
//
//     smartgrid ant release messor.rhai ants=8 steps=50

const ANTS = 4;
const STEPS = 30;
// For so many seconds, an idle site is left to the full one that it was last matched with.
const REST = 10;

fn visit(state) {
    if state.is_empty() {
        let ant = #{ steps: STEPS, full: if is_full(here()) { here() }, idle: () };
        for number in 0..ANTS {
            let next = choose(ant, ());
            if next != () {
                clone(next, ant);
            }
        }
        return;
    }
    let site = here();
    if state.idle != () {
        // It has come back to the full site, and then starts over.
        tell(state.idle);
        report(#{ full: site, idle: state.idle });
        state.full = ();
        state.idle = ();
    } else if state.full == () {
        state.full = if is_full(site) { site };
    } else if is_idle(site) && site != state.full && note("matched") == () {
        tell(state.full);
        keep("matched", state.full.name, REST);
        state.idle = site;
        migrate(state.full, state);
        return;
    }
    wander(state, ());
}

// The site did not take it, so it forgets its errand there and goes another way.
fn failed(state, site, reason) {
    if site == state.full {
        state.full = ();
        state.idle = ();
    }
    wander(state, site);
}

fn wander(state, avoid) {
    state.steps -= 1;
    let next = choose(state, avoid);
    if state.steps > 0 && next != () {
        migrate(next, state);
    }
}

// A neighbour of the kind that it seeks. One time in four, or if there is none, any neighbour.
fn choose(state, avoid) {
    let all = [];
    let promising = [];
    for site in neighbours() {
        if site != avoid {
            all.push(site);
            if (if state.full == () { is_full(site) } else { is_idle(site) }) {
                promising.push(site);
            }
        }
    }
    let among = if promising.is_empty() || random(4) == 0 { all } else { promising };
    if !among.is_empty() { among[random(among.len())] }
}

fn is_full(site) {
    site.running > 0 && site.free_cores == 0
}

fn is_idle(site) {
    site.open && site.free_cores * 2 >= site.cores
}
