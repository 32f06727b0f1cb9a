"""The switch that turns masking off."""

import click

from monitoringbench.core.masking import showing_secrets

# It holds until the program ends, so it covers the page, the terminal and the last error alike.
secrets_option = click.option(
    "--show-secrets",
    is_flag=True,
    expose_value=False,
    callback=lambda context, _, show: context.find_root().with_resource(showing_secrets(show)),
    help="Do not mask tokens, keys and passwords.",
)
