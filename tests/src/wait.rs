//! Waiting for conditions. A condition is an async check whose error says what it saw instead.

use std::{fmt::Debug, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::time::{Instant, sleep, timeout_at};

/// Generous, since only a failing test waits it out.
const DEFAULT_DEADLINE: Deadline = Deadline(Duration::from_secs(90));
/// A quarter of the tests' sync period. Faster polling takes the CPU from the clusters under test.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Polls `condition` until it passes, for up to 90 s.
pub async fn eventually<T, F>(description: &str, condition: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    DEFAULT_DEADLINE.eventually(description, condition).await
}

/// Polls `read` until it gives `expected`, for up to 90 s.
pub async fn eventually_eq<T, E, F>(
    description: &str,
    expected: E,
    read: impl FnMut() -> F,
) -> Result<()>
where
    T: PartialEq<E> + Debug,
    E: Debug,
    F: Future<Output = Result<T>>,
{
    DEFAULT_DEADLINE
        .eventually_eq(description, expected, read)
        .await
}

/// Polls `read` for all of `period`, and fails as soon as it does not give `expected`.
pub async fn consistently<T, E, F>(
    description: &str,
    period: Duration,
    expected: E,
    mut read: impl FnMut() -> F,
) -> Result<()>
where
    T: PartialEq<E> + Debug,
    E: Debug,
    F: Future<Output = Result<T>>,
{
    let start = Instant::now();
    loop {
        check_eq(read(), &expected)
            .await
            .with_context(|| format!("`{description}` broke after {:.1?}", start.elapsed()))?;
        if start.elapsed() >= period {
            return Ok(());
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// Another deadline than the default: `within(limit).eventually(..)`.
pub fn within(limit: Duration) -> Deadline {
    Deadline(limit)
}

#[derive(Clone, Copy)]
pub struct Deadline(Duration);

impl Deadline {
    pub async fn eventually<T, F>(
        self,
        description: &str,
        mut condition: impl FnMut() -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let end = Instant::now() + self.0;
        let mut last = anyhow!("no answer");
        while Instant::now() < end {
            match timeout_at(end, condition()).await {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(error)) => last = error,
                Err(_) => break,
            }
            sleep(POLL_INTERVAL).await;
        }
        bail!("waited {:?} for `{description}`; last: {last:#}", self.0)
    }

    pub async fn eventually_eq<T, E, F>(
        self,
        description: &str,
        expected: E,
        mut read: impl FnMut() -> F,
    ) -> Result<()>
    where
        T: PartialEq<E> + Debug,
        E: Debug,
        F: Future<Output = Result<T>>,
    {
        self.eventually(description, || check_eq(read(), &expected))
            .await
    }
}

async fn check_eq<T, E>(read: impl Future<Output = Result<T>>, expected: &E) -> Result<()>
where
    T: PartialEq<E> + Debug,
    E: Debug,
{
    let seen = read.await?;
    ensure!(seen == *expected, "saw {seen:?}, expected {expected:?}");
    Ok(())
}
