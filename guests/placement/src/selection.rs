//! Picks clusters by rank, within the spread constraints.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use kubewright_sdk::prelude::*;

use crate::current::Current;
use crate::policy::Policy;
use crate::predicates::Candidate;
use crate::prioritizers::{MAX_SCORE, Scores};
use crate::spread::Spread;

#[derive(Clone)]
pub struct Selection {
    /// Places in the list of candidates, ascending, and so in name order.
    pub chosen: Vec<usize>,
    pub spread: Spread,
}

impl Selection {
    fn add(&mut self, candidate: usize) {
        self.chosen.push(candidate);
        self.spread.add(candidate);
    }

    fn with(mut self, candidates: impl IntoIterator<Item = usize>) -> Selection {
        candidates.into_iter().for_each(|candidate| self.add(candidate));
        self
    }
}

pub fn select(
    cluster: &Cluster,
    policy: &Policy,
    candidates: &[Candidate],
    scores: &Scores,
    current: &Current,
) -> Result<Selection> {
    let empty = Selection { chosen: Vec::new(), spread: Spread::new(policy.spread, candidates) };
    let wanted = policy.wanted.unwrap_or(usize::MAX).min(candidates.len());
    if wanted == 0 || (wanted == candidates.len() && !empty.spread.is_strict()) {
        return Ok(empty.with(0..wanted));
    }
    if policy.weights.balance != 0 {
        // Placements made at the same moment must see each other's decisions, or all would take the same clusters.
        cluster.take_turn();
    }
    let totals = (0..candidates.len()).map(|index| scores.total(index)).collect::<Result<_>>()?;
    let ranking = Ranking { candidates, totals, spread_weight: policy.weights.spread };
    let picked = ranking.pick(empty.clone(), wanted);
    if policy.spread.is_empty() || policy.weights.steady <= 0 {
        return Ok(picked);
    }
    // Picking one by one under several constraints can miss a selection as good as the present one. Moving only to a
    // better one keeps a Placement from wandering.
    let present = empty.with(candidates.iter().positions(|candidate| current.contains(candidate.name())));
    let stays = present.chosen.len() <= wanted && ranking.merit(&present) >= ranking.merit(&picked);
    Ok(if stays { present } else { picked })
}

struct Ranking<'a> {
    candidates: &'a [Candidate<'a>],
    totals: Vec<i64>,
    spread_weight: i64,
}

impl Ranking<'_> {
    /// Lower is better.
    fn rank(&self, candidate: usize, spread: &Spread) -> impl Ord + use<> {
        let total = self.totals[candidate] + self.spread_weight * spread.score(candidate);
        (self.candidates[candidate].avoided, Reverse(total), candidate)
    }

    /// Takes, again and again, the best cluster among those that overstep the constraints least.
    fn pick(&self, mut selection: Selection, wanted: usize) -> Selection {
        let mut queues = BTreeMap::<_, Vec<usize>>::new();
        for candidate in
            (0..self.candidates.len()).sorted_by_cached_key(|index| Reverse(self.rank(*index, &selection.spread)))
        {
            queues.entry(selection.spread.domains(candidate)).or_default().push(candidate);
        }
        while selection.chosen.len() < wanted {
            let spread = &selection.spread;
            let open = queues
                .values_mut()
                .filter_map(|queue| Some((*queue.last()?, queue)))
                .filter(|(next, _)| spread.admits(*next));
            let best = open.min_by(|(a, _), (b, _)| {
                spread
                    .excess_with(*a)
                    .cmp(spread.excess_with(*b))
                    .then_with(|| self.rank(*a, spread).cmp(&self.rank(*b, spread)))
            });
            let Some(next) = best.and_then(|(_, queue)| queue.pop()) else { break };
            selection.add(next);
        }
        selection.chosen.sort_unstable();
        selection
    }

    /// Higher is better; `None` breaks a strict constraint.
    fn merit(&self, Selection { chosen, spread }: &Selection) -> Option<impl Ord> {
        let avoided = chosen.iter().filter(|index| self.candidates[**index].avoided).count();
        let total: i64 = chosen.iter().map(|index| self.totals[*index]).sum();
        let unevenness = self.spread_weight * MAX_SCORE * spread.total_skew();
        Some((chosen.len(), Reverse(spread.excess()?), Reverse(avoided), total - unevenness))
    }
}
