"""The one view of a labelled frame, for every verb that reads labels."""
