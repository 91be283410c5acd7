"""The engine process, which follows one cluster: recorder, leadership, retention and applier."""
