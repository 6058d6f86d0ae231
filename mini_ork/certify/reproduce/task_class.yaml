name: reproduce
description: Write the test with which `mini-ork certify --issue` begins. Certify judges it, so the run has no verifier.
