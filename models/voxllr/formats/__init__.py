"""Reading the text files that users bring: tables, trial lists and enrolment maps."""
