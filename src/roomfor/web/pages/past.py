"""What the history has of some work, without an earlier Ray job that had the same id as one of today's."""

from roomfor.model.holders import Job
from roomfor.model.snapshot import SchedulerName
from roomfor.runtime.past import past_story
from roomfor.views.inquiry import PastWait
from roomfor.views.story import Step
from roomfor.web.answers import Answers
from roomfor.web.readings import Readings

_CLOCKS_DIFFER_SECONDS = 5  # between the head, which dates a job, and this server


class Past:
    def __init__(self, readings: Readings | None, latest: Answers) -> None:
        """A page that looks back gives no readings, and so is told nothing of later times."""
        self._readings, self._latest = readings, latest

    def waits(self, who: str) -> list[PastWait]:
        waits = self._readings.past_waits(who) if self._readings else []
        return [wait for wait in waits if not self._is_of_an_earlier_run(wait, wait.job_name)]

    def steps(self, who: str) -> list[Step]:
        if self._readings is None:
            return []
        steps: list[Step] = self._readings.if_recorded(lambda history: past_story(history, who), [])
        return [step for step in steps if not self._is_of_an_earlier_run(step)]

    def is_before(self, job: Job, moment: float | None) -> bool:
        """Whether that was before the job began. False if it cannot be told."""
        now = self._latest.report.snapshot.taken_at
        if now is None or moment is None or job.age_seconds is None:
            return False
        return moment < now - job.age_seconds - _CLOCKS_DIFFER_SECONDS

    def _is_of_an_earlier_run(self, episode: PastWait | Step, job_name: str | None = None) -> bool:
        """That of another user or script stays, since it is shown as theirs."""
        job = self._latest.jobs().get(episode.job or "")
        if job is None or self._latest.report.snapshot.scheduler is not SchedulerName.RAY:
            return False
        return job.user == episode.user and job_name in (None, job.name) and self.is_before(job, episode.until)
