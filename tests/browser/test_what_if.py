from tests.support.dashboard.journeys import lose_a_zone, simulate_reschedule


def test_simulate_reschedule(page, demo):
    simulate_reschedule(page, demo)


def test_losing_a_zone(page, demo):
    lose_a_zone(page, demo)
