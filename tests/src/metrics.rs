//! One scrape of a host's metrics.

/// Metrics in Prometheus' text format.
pub struct Metrics(pub String);

impl Metrics {
    /// The values of the series of this name that have these labels, among others.
    pub fn values(&self, name: &str, labels: &[(&str, &str)]) -> Vec<f64> {
        let sample = |line: &str| {
            let (series, value) = line.rsplit_once(' ')?;
            let (found, pairs) = series.trim_end_matches('}').split_once('{').unwrap_or((series, ""));
            let has =
                |(label, value): &(&str, &str)| pairs.split(',').any(|pair| pair == format!("{label}=\"{value}\""));
            (found == name && labels.iter().all(has)).then(|| value.parse().unwrap())
        };
        self.0.lines().filter_map(sample).collect()
    }

    /// The sum of [`Self::values`]: 0 if there are none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.values(name, labels).iter().sum()
    }
}
