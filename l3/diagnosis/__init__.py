"""The checks of `l3 doctor`. Each runs in a child process, so a crash or a hang is a finding."""
