//! Measurements, and their table.

use std::fmt;

pub const OURS: &str = "Kubewright";

/// Each sample is one run's.
#[derive(Default)]
pub struct Figures(Vec<Sample>);

struct Sample {
    contender: &'static str,
    figure: &'static str,
    value: f64,
}

/// Where one contender's figures go.
pub struct Column<'a>(&'a mut Figures, &'static str);

impl Column<'_> {
    pub fn add(&mut self, figure: &'static str, value: f64) {
        eprintln!("  {}: {figure}: {}", self.1, rounded(value));
        self.0.0.push(Sample { contender: self.1, figure, value });
    }
}

impl Figures {
    pub fn of(&mut self, contender: &'static str) -> Column<'_> {
        Column(self, contender)
    }

    fn distinct(&self, name: fn(&Sample) -> &'static str) -> Vec<&'static str> {
        let mut names = Vec::new();
        for name in self.0.iter().map(name) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    /// The lowest, the median and the highest.
    fn spread(&self, contender: &str, figure: &str) -> Option<[f64; 3]> {
        let samples = self.0.iter().filter(|sample| (sample.contender, sample.figure) == (contender, figure));
        let values: Vec<_> = samples.map(|sample| sample.value).collect();
        (!values.is_empty()).then(|| [0.0, 0.5, 1.0].map(|share| quantile(&values, share)))
    }
}

/// A Markdown table, with the ratio of our median to each other contender's.
impl fmt::Display for Figures {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let contenders = self.distinct(|sample| sample.contender);
        let others: Vec<_> = contenders.iter().filter(|contender| **contender != OURS).collect();
        let ratios = others.iter().map(|other| format!(" ÷ {other} |")).collect::<String>();
        writeln!(out, "| | {} |{ratios}", contenders.join(" | "))?;
        writeln!(out, "|---{}|", "|--:".repeat(contenders.len() + others.len()))?;
        for figure in self.distinct(|sample| sample.figure) {
            let cell = |[low, median, high]: [String; 3]| match low == high {
                true => median,
                false => format!("{median} ({low}–{high})"),
            };
            let cells = contenders.iter().map(|it| self.spread(it, figure).map(|spread| cell(spread.map(rounded))));
            let ratios = others.iter().map(|other| {
                let ratio = self.spread(OURS, figure)?[1] / self.spread(other, figure)?[1];
                ratio.is_finite().then(|| rounded(ratio))
            });
            let cells: Vec<_> = cells.chain(ratios).map(Option::unwrap_or_default).collect();
            writeln!(out, "| {figure} | {} |", cells.join(" | "))?;
        }
        Ok(())
    }
}

/// By nearest rank, so it is always a value that was measured.
pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((share * sorted.len() as f64).ceil() as usize).saturating_sub(1)]
}

fn rounded(value: f64) -> String {
    let decimals = if value.fract() == 0.0 { 0 } else { (2.0 - value.abs().log10().floor()).clamp(0.0, 3.0) as usize };
    format!("{value:.decimals$}")
}
