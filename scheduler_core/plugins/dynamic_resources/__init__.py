"""DynamicResources: allocates the devices that a pod's ResourceClaims ask for."""

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.filtering import Filtering
from scheduler_core.framework.plugin import PostFilter
from scheduler_core.framework.results import Remedy, SchedulingError


class DynamicResources(PostFilter):
    def post_filter(self, cycle: Cycle, filtering: Filtering) -> Remedy:
        if filtering.rejected_by and filtering.rejected_by != self.name:
            # Upstream looks for the data of a PreFilter that never ran, and reports the failure.
            raise SchedulingError("not found")
        return Remedy("no new claims to deallocate")
