"""The library: `audit`, `CPFEProtocol`, `CPFEReport` and the single measurements."""
