"""What ``oarlock run`` gives a script written for PARL. No other command installs any of it."""
