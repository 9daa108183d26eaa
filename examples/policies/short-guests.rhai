// Takes other sites' tasks only if they are short, unless they come from a partner.
//
//     [policy]
//     script = "short-guests.rhai"

const PARTNERS = ["alpha", "beta"];
const MOST_HOURS = 2;

// Gives true to accept. A text declines, and is shown to the job's owner.
fn admit(offer, site) {
    let time = offer.task.time;
    if offer.home in PARTNERS {
        true
    } else if time == () || time > MOST_HOURS * 3600 {
        `a guest's task needs a --time of at most ${MOST_HOURS}h`
    } else {
        true
    }
}
